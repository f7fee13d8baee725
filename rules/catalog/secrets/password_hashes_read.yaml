id: secrets.password_hashes_read
version: "2"
title: Password hashes read
description: Reads the system's password hashes.
severity: high
tags: [secrets, attack.credential-access, attack.t1003.008]
expr: |-
  READ(PASSWORD_HASHES) || IS_COMMAND && shell_commands.exists(c, c.name == "getent" && HAS(c, "^g?shadow$"))
