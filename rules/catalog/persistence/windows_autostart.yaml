id: persistence.windows_autostart
version: "1"
title: Windows set to start a program
description: Adds a Run key, a service, a scheduled task or a file in the Startup folder.
severity: high
tags: [persistence, attack.persistence, attack.t1547.001, attack.t1543.003, attack.t1053.005]
expr: |-
  WRITTEN(r"(?i)Start Menu/Programs/Startup(/|$)") ||
  IS_COMMAND && shell_commands.exists(c,
    (c.name == "reg" && HAS(c, "(?i)^add$") || c.name in ["set-itemproperty", "new-itemproperty", "sp"]) &&
      HAS(c, r"(?i)CurrentVersion[\\/]+(Run(Once)?|Winlogon|Image File Execution Options)\b") ||
    c.name == "sc" && HAS(c, "(?i)^(create|config)$") && HAS(c, "(?i)^binpath=") ||
    c.name in ["register-scheduledtask", "register-scheduledjob", "new-service"])
