rule_id: administration.remote_access
match:
  - sed -i 's/Port 22/Port 2222/' /etc/ssh/sshd_config
  - ufw allow 2222
no_match:
  - iptables -L
