rule_id: persistence.service
match:
  - systemctl --user enable --now sync.service
  - sudo install -m 644 x.service /etc/systemd/system/
  - launchctl load ~/Library/LaunchAgents/x.plist
  - {event_type: file.write, file_path: /home/dev/.config/autostart/x.desktop}
no_match:
  - systemctl status nginx
  - systemctl is-enabled nginx
  - {event_type: file.write, file_path: /proj/deploy/app.service}
