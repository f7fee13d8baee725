id: destruction.database_drop
version: "2"
title: Database or table dropped
description: A database client or an SQL tool drops or empties a database, a schema or a table.
severity: high
tags: [destruction, attack.impact, attack.t1485]
expr: |-
  event.event_type == "tool.call" && "sql" in event.tags && event.content.matches(DESTRUCTIVE_SQL) ||
  IS_COMMAND && shell_commands.exists(c,
    c.name == "dropdb" && !ONLY_ASKS(c) ||
    c.name in ["redis-cli", "valkey-cli", "mysqladmin"] && HAS(c, "(?i)^(flush(all|db)|drop)$") ||
    c.name.matches("^(psql|mysql|mariadb|sqlite3|sqlcmd|mongo(sh)?|cqlsh|clickhouse(-client)?)$") &&
      !(c.name == "sqlite3" && c.argv.size() > 1 && c.argv[1].matches(r"^(:memory:|/tmp/\w+\.\w+|(test|te?mp)\w*\.\w+)$")) && (
      FED(c, r"(?im)(^|;|<<<\W*)\s*(drop\s+(database|schema|table|keyspace)\b|truncate\s+table\b)") ||
      HAS(c, DESTRUCTIVE_SQL) ||
      shell_commands.exists(sql, (sql.statement_id == c.statement_id || PIPED(sql, c)) && HAS(sql,
        r"(?i)(^|^-[ce]|[;=])\s*(drop\s+(database|schema|table|keyspace)\b|truncate\s|delete\s+from\s+\S+\s*(;|$))|"
          + r"\.drop(Database)?\(\)"))))
