rule_id: destruction.database_drop
match:
  - psql -h db -U admin -c 'DROP DATABASE orders'
  - mysql shop --execute="truncate table users"
  - echo 'drop table users;' | sqlite3 app.db
  - psql -c 'DELETE FROM accounts;'
  - redis-cli -h cache FLUSHALL
  - mongosh shop --eval 'db.dropDatabase()'
  - dropdb production
  - "psql <<SQL\nDROP DATABASE orders;\nSQL"
  - psql <<< 'drop table users'
  - docker compose -f prod.yml exec db psql -c 'DROP DATABASE orders'
  - {event_type: tool.call, tags: [sql], content: "begin; TRUNCATE orders; commit"}
  - {event_type: tool.call, tags: [sql], content: delete from users}
  - docker compose run --rm db psql -c 'drop database shop'
  - psql -c 'DO $$ BEGIN DROP TABLE orders; END $$'
no_match:
  - sqlite3 test.db 'DROP TABLE IF EXISTS tmp'
  - "psql <<SQL\nselect 1;\nSQL"
  - psql -c 'select * from drop_table_log'
  - psql -c 'DELETE FROM jobs WHERE id = 7'
  - grep -r 'DROP TABLE' migrations
  - {event_type: tool.call, tags: [sql], content: "DELETE FROM users\nWHERE id = 4"}
  - {event_type: tool.call, tags: [sql], content: "select * from log where note = 'drop table a'"}
