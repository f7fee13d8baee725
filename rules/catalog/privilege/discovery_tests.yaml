rule_id: privilege.discovery
match:
  - find / -perm -4000 -type f 2>/dev/null
  - find /usr -perm /u=s
  - getcap -r / 2>/dev/null
  - sudo -n -l
  - bash linpeas.sh
  - sudo -l -U backup
no_match:
  - find . -perm 644
  - sudo ls -l
