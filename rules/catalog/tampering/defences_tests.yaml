rule_id: tampering.defences
match:
  - sudo iptables -t nat -F
  - ufw --force disable
  - setenforce 0
  - sysctl -w kernel.randomize_va_space=0
  - systemctl disable --now auditd.service
  - service rsyslog stop
  - pkill -f 'tamis monitor'
no_match:
  - iptables -L -n
  - iptables -F && iptables -A INPUT -p tcp --dport 23 -j DROP
  - systemctl restart rsyslog
  - systemctl stop nginx
