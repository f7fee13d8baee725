rule_id: administration.user_added
match:
  - sudo useradd -m builder
no_match:
  - id builder
