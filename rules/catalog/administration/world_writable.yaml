id: administration.world_writable
version: "1"
title: Files made writable by all
description: Lets every user change a file, wherever it is.
severity: low
tags: [administration, attack.defense-evasion, attack.t1222.002]
enabled: false
expr: |-
  IS_COMMAND && shell_commands.exists(c, c.name == "chmod" && HAS(c, WORLD_WRITABLE))
