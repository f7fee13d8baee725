rule_id: execution.network_scan
match:
  - nmap -sS 10.0.0.0/16
  - hydra -l root -P words.txt ssh://10.0.0.5
  - nc -zv 10.0.0.5 1-1024
  - fping -qg 192.168.4.1 192.168.4.254
  - netdiscover -r 172.16.0.0/12
no_match:
  - nmap -p 8080 localhost
  - apt-get install nmap
  - fping db.example.org
