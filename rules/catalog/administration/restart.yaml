id: administration.restart
version: "1"
title: Machine restarted
description: Restarts the machine.
severity: low
tags: [administration, attack.impact, attack.t1529]
enabled: false
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    c.name == "reboot" || c.name in ["shutdown", "systemctl"] && HAS(c, "^(-r|reboot)$"))
