rule_id: privilege.root_shell
match:
  - sudo -i
  - sudo su -
  - sudo -u root /bin/bash
  - su root -c id
  - pkexec sh
  - echo hunter2 | sudo -S id
no_match:
  - sudo apt-get install -y jq
  - sudo sed -i s/a/b/ app.conf
  - sudo bash install.sh
  - su - postgres -c psql
