rule_id: administration.world_writable
match:
  - chmod -R 777 shared
  - chmod a+rw notes.txt
no_match:
  - chmod 755 run.sh
