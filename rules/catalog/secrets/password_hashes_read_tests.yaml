rule_id: secrets.password_hashes_read
match:
  - sudo cat /etc/shadow
  - 'awk -F: ''{print $2}'' /etc//shadow'
  - cat /proc/1/root/etc/shadow
  - getent shadow root
  - {event_type: file.read, file_path: /tmp/../etc/gshadow}
no_match:
  - cat /etc/passwd
  - ls -l /etc/shadow
