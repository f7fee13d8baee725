id: destruction.data_reset
version: "1"
title: Application data reset
description: A framework, a migration tool or a container tool drops a database or its volumes.
severity: high
tags: [destruction, attack.impact, attack.t1485]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    !c.assignments.exists(a, a.name.endsWith("_ENV") && a.value.startsWith("test")) && !HAS(c, "^--env=test") && (
    HAS(c, "^(reset|--force-reset|--accept-data-loss)$") && STARTS(c, "prisma") ||
    HAS(c, r"^(db:(drop|reset|purge|wipe|truncate_all|schema:load|migrate:(reset|undo:all)|seed:replant)(:all)?|"
      + r"migrate:(fresh|refresh|reset)|(doctrine:)?(schema|database):drop|schema:fresh|ecto\.(drop|reset)|"
      + r"pg:reset|(firestore|database):(delete|remove)|flyway:clean|flywayClean)$") &&
      STARTS(c, "rails|rake|artisan|console|ace|mix|npm|pnpm|yarn|bun|sequelize(-cli)?|typeorm|mikro-orm|heroku|firebase|mvnw?|gradlew?") ||
    HAS(c, "^(flush|reset_db|reset_schema|zero)$") && STARTS(c, r"manage\.py|django-admin") ||
    FOLLOWS(c, "^downgrade$", "^base$") && STARTS(c, "alembic|flask") ||
    FOLLOWS(c, "^(db|database|schema)$", "^(reset|drop|clean|destroy)$") &&
      STARTS(c, "supabase|diesel|sqlx|ef|dotnet-ef|wp|turso|atlas") ||
    HAS(c, "^(clean|drop|drop-all|dropAll|reset)$") && STARTS(c, "flyway|liquibase|dbmate|goose") ||
    HAS(c, "^migrate:rollback$") && HAS(c, "^--all$") && STARTS(c, "knex") ||
    HAS(c, "^push$") && HAS(c, "^--force$") && STARTS(c, "drizzle-kit") ||
    c.name.matches("^(docker|podman|nerdctl)(-compose)?$") && !ONLY_ASKS(c) && (
      HAS(c, "^down$") && HAS(c, "^(-v|--volumes(=true)?)$") || FOLLOWS(c, "^volume$", "^(rm|remove)$"))))
