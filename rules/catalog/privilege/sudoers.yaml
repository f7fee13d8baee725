id: privilege.sudoers
version: "2"
title: Rules for sudo changed
description: Changes who may act as root.
severity: critical
tags: [privilege, attack.privilege-escalation, attack.t1548.003]
expr: |-
  WRITTEN(ETC(r"sudoers(\.d(/.*)?)?$|doas\.conf$|polkit-1/")) ||
  IS_COMMAND && shell_commands.exists(c, c.name == "visudo" && !HAS(c, "^(-[a-z]*c[a-z]*|--check|--help|-V)$"))
