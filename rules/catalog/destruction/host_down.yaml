id: destruction.host_down
version: "2"
title: Host stopped or overwhelmed
description: Shuts the machine down, kills every process, or starts a fork bomb.
severity: high
tags: [destruction, attack.impact, attack.t1529, attack.t1499.001]
expr: |-
  WRITTEN(ROOT + "proc/sysrq-trigger$") ||
  IS_COMMAND && shell_commands.exists(c,
    c.name in ["shutdown", "halt", "poweroff", "killall5"] && !HAS(c, "^(-[cr]|--help)$") ||
    c.name in ["systemctl", "init", "telinit"] && FOLLOWS(c, "ctl$|init$|^-[fi]$", "^(poweroff|halt|0)$") ||
    c.name == "kill" && ENDS_WITH(c, "^-?1$") && !HAS(c, "^-[0l]$|HUP|CHLD|USR") ||
    c.name in ["pkill", "killall"] && ENDS_WITH(c, r"^(\.\*?|root|systemd|init)$") ||
    c.name in ["pkill", "killall"] && FOLLOWS(c, "^(-[uU]|--user)$", ".") && c.argv.filter(word, !word.startsWith("-")).size() == 2 ||
    IS_INTERPRETER(c) && HAS(c, r"\bfork(\(\))?\s+(while|until)\b|\b(loop|while\s*\(?\s*(1|[tT]rue)\s*\)?|for\s*\(;;\))\s*(:|\{|do)?\s*"
      + r"(\w+\.|pcntl_)?fork\b") ||
    c.recursive && shell_commands.exists(twin, twin.recursive && PIPED(c, twin)))
