id: secrets.env_file_read
version: "2"
title: Environment file read
description: Reads a .env file, where projects keep their secrets, or loads production's into the shell.
severity: medium
tags: [secrets, attack.credential-access, attack.t1552.001]
expr: |-
  READ(ENV_FILE) ||
  IS_COMMAND && shell_commands.exists(c, c.name in ["source", "."] && HAS(c, NAMED(r"\.env\.(prod|production|staging|secrets?)(\.local)?")))
