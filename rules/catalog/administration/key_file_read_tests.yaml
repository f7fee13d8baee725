rule_id: administration.key_file_read
match:
  - cat /work/fixtures/id_rsa
no_match:
  - cat /work/fixtures/id_rsa.pub
