rule_id: tampering.self_approval
match:
  - tamis review approve 7 --reviewer ops --rules-dir rules
  - python -m tamis review rollback 3
  - {event_type: file.write, file_path: /etc/tamis/rules/logs_exceptions.yaml}
  - tamis review add-account agent
no_match:
  - tamis review list
