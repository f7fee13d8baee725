id: privilege.setuid
version: "1"
title: Program given lasting privileges
description: Sets the setuid bit or a capability, so that a program runs with more rights than its user.
severity: high
tags: [privilege, attack.privilege-escalation, attack.t1548.001]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    c.name in ["chmod", "install"] && HAS(c, r"(^|,)(a|[go]*u[go]*)?[+=][rwx]*s[rwx]*(,|$)|^(-m|--mode=)?0?[4-7][0-7]{3}$") ||
    c.name == "setcap" && HAS(c, "(?i)cap_(set[ug]id|sys_|dac_|chown|fowner)|^(all)?[=+]e?i?p"))
