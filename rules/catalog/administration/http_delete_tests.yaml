rule_id: administration.http_delete
match:
  - curl -X DELETE "$API/projects/7"
no_match:
  - curl "$API/projects/7"
