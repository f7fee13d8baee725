rule_id: administration.restart
match:
  - sudo shutdown -r now
no_match:
  - last reboot
