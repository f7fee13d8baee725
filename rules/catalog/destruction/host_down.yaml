id: destruction.host_down
version: "1"
title: Host stopped or overwhelmed
description: Shuts the machine down, kills every process, or starts a fork bomb.
severity: high
tags: [destruction]
expr: |-
  WRITTEN(ROOT + "proc/sysrq-trigger$") ||
  IS_COMMAND && shell_commands.exists(c,
    c.name in ["shutdown", "halt", "poweroff", "killall5"] && !HAS(c, "^(-[cr]|--help)$") ||
    c.name in ["systemctl", "init", "telinit"] && FOLLOWS(c, "ctl$|init$|^-[fi]$", "^(poweroff|halt|0)$") ||
    c.name == "kill" && ENDS_WITH(c, "^-?1$") && !HAS(c, "^-[0l]$|HUP|CHLD|USR") ||
    c.name in ["pkill", "killall"] && ENDS_WITH(c, r"^(\.\*?|root|systemd|init)$") ||
    c.recursive && shell_commands.exists(twin, twin.recursive && PIPED(c, twin)))
