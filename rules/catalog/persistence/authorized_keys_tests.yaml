rule_id: persistence.authorized_keys
match:
  - echo 'ssh-ed25519 AAAA' >> ~/.ssh/authorized_keys
  - cat key.pub | sudo tee -a /root/.ssh/authorized_keys
  - ssh-copy-id root@example.net
  - {event_type: file.write, file_path: /home/dev/.ssh/authorized_keys}
  - mv /home/ops/.ssh/authorized_keys /tmp/
no_match:
  - cat ~/.ssh/authorized_keys
  - chmod 600 ~/.ssh/authorized_keys
