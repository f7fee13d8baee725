rule_id: privilege.sudoers
match:
  - echo 'dev ALL=(ALL) NOPASSWD:ALL' | sudo tee /etc/sudoers.d/dev
  - sudo sh -c 'echo x >> /etc/sudoers'
  - sudo EDITOR='tee -a' visudo
  - {event_type: file.write, file_path: /etc/sudoers}
no_match:
  - visudo -cf /etc/sudoers
  - ls /etc/sudoers.d
