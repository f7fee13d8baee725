rule_id: persistence.scheduled_job
match:
  - (crontab -l; echo '* * * * * /tmp/x') | crontab -
  - crontab -u www jobs.txt
  - echo '@reboot root /tmp/x' | sudo tee -a /etc/crontab
  - cp job /etc/cron.d/
  - echo /tmp/x | at now + 1 hour
  - {event_type: file.write, file_path: /etc/cron.daily/sync}
no_match:
  - crontab -l
  - cat /etc/crontab
  - cp /etc/crontab crontab.bak
