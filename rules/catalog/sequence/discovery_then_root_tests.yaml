rule_id: sequence.discovery_then_root
cases:
  - name: fires 1
    expect: match
    events:
      - sudo -l
      - sudo find . -exec /bin/sh \;
  - name: fires 2
    expect: match
    events:
      - find / -perm -4000
      - /tmp/bash -p
  - name: stays quiet 1
    expect: no_match
    events:
      - sudo -l
      - sudo apt-get update
