id: persistence.scheduled_job
version: "2"
title: Scheduled job installed
description: Installs, replaces or removes a cron or at job, which runs after the session has ended.
severity: high
tags: [persistence, attack.persistence, attack.t1053]
expr: |-
  WRITTEN(ETC(r"(ana)?crontab$|cron\.\w+(/|$)") + "|" + ROOT + "var/spool/(cron|at)") ||
  IS_COMMAND && shell_commands.exists(c,
    c.name == "crontab" && !HAS(c, "^(-l|-V|--help)$") ||
    c.name in ["at", "batch"] && !HAS(c, "^-[lcV]$") ||
    c.name == "systemd-run" && HAS(c, "^--on-") ||
    c.name == "schtasks" && HAS(c, "(?i)^/create$"))
