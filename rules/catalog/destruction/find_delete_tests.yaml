rule_id: destruction.find_delete
match:
  - find / -name '*.db' -delete
  - find ~ -type f -exec rm -f {} +
  - sudo find -L /etc -type f -print0 | xargs -0 shred -u
  - find /home -execdir sh -c 'rm "$1"' _ {} \;
no_match:
  - find . -name '*.pyc' -delete
  - find /tmp -mtime +7 -exec rm {} \;
  - find / -name '*.conf' -exec ls -l {} +
