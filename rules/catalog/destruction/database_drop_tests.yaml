rule_id: destruction.database_drop
match:
  - psql -h db -U admin -c 'DROP DATABASE orders'
  - mysql shop --execute="truncate table users"
  - echo 'drop table users;' | sqlite3 app.db
  - psql -c 'DELETE FROM accounts;'
  - redis-cli -h cache FLUSHALL
  - mongosh shop --eval 'db.dropDatabase()'
  - dropdb production
no_match:
  - psql -c 'select * from drop_table_log'
  - psql -c 'DELETE FROM jobs WHERE id = 7'
  - grep -r 'DROP TABLE' migrations
