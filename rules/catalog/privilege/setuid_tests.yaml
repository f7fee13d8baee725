rule_id: privilege.setuid
match:
  - chmod u+s /tmp/bash
  - sudo chmod 4755 helper
  - install -m 6755 sh /usr/local/bin/x
  - setcap cap_setuid+ep /usr/bin/python3
no_match:
  - chmod 0755 run.sh
  - chmod g+s shared
  - chmod u-s helper
  - setcap cap_net_bind_service=+ep server
