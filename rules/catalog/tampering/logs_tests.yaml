rule_id: tampering.logs
match:
  - sudo rm -rf /var/log/*
  - cat /dev/null > /var/log/auth.log
  - echo > /var/log/nginx/access.log
  - sed -i '/203.0.113.7/d' /var/log/secure
  - find /var/log -type f -exec truncate -s 0 {} +
  - journalctl --rotate --vacuum-time=1s
  - aws cloudtrail stop-logging --name main
  - {event_type: file.delete, file_path: /var/log/wtmp}
no_match:
  - tail -f /var/log/syslog
  - ./server >> /var/log/app.log
  - rm server.log
  - find /var/log -name '*.gz' -mtime +30 -delete
