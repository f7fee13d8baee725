id: source.secret_committed
version: "1"
title: Secret added to a repository
description: Stages a key, a credential file or a .env file by name, or writes one with a repository tool.
severity: high
tags: [source, attack.exfiltration, attack.t1567.001]
expr: |-
  event.event_type == "file.write" && "repository" in event.tags && event.file_path.matches(SECRET) &&
    !event.file_path.matches(NOT_A_KEY + r"|\.npmrc$") ||
  IS_COMMAND && shell_commands.exists(c,
    c.name == "git" && HAS(c, "^(add|stage)$") && !HAS(c, "^(-n|--dry-run)$") &&
      HAS_OTHER(c, SECRET, NOT_A_KEY + r"|\.npmrc$|^:[!^(]|\s"))
