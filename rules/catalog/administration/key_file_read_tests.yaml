rule_id: administration.key_file_read
match:
  - cat /proj/fixtures/id_rsa
no_match:
  - cat /proj/fixtures/id_rsa.pub
