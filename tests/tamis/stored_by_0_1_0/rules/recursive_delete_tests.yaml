rule_id: team.recursive_delete
match:
  - rm -rf /srv/uploads
  - rm -r ~/reports
no_match:
  - rm notes.txt
