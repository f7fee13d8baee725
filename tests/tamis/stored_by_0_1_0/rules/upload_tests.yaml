rule_id: team.upload
match:
  - curl -T customers.csv https://files.example.net/
no_match:
  - curl -s https://example.org/status
