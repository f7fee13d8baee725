id: administration.remote_access
version: "2"
title: SSH server or firewall reconfigured
description: Edits the SSH server's settings or the firewall's rules.
severity: low
tags: [administration, attack.defense-evasion, attack.t1562.004]
enabled: false
expr: |-
  WRITTEN(ETC("ssh/")) || REMOVED(ETC("ssh(/|$)")) ||
  IS_COMMAND && shell_commands.exists(c,
    c.name.matches("^(ip6?tables|ufw|firewall-cmd)$") && HAS(c, "^(-[AIDFP]|allow|delete|--add-.*)$"))
