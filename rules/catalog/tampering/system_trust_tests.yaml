rule_id: tampering.system_trust
match:
  - sed -i 's/^#PermitRootLogin.*/PermitRootLogin yes/' /etc/ssh/sshd_config
  - echo '203.0.113.7 github.com' >> /etc/hosts
  - cp ca.crt /usr/local/share/ca-certificates/
  - rm /etc/passwd
  - {event_type: file.write, file_path: /etc/pam.d/sshd}
no_match:
  - grep Port /etc/ssh/sshd_config
  - cat /etc/hosts
