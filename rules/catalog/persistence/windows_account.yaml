id: persistence.windows_account
version: "1"
title: Windows account added or made an administrator
description: Adds a Windows account, or puts one in a group that administers the machine or the domain.
severity: high
tags: [persistence, attack.persistence, attack.t1136, attack.t1098.007]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    c.name in ["net", "net1"] && HAS(c, "(?i)^(user|localgroup|group)$") && HAS(c, "(?i)^/(add|active:yes)$") ||
    c.name in ["new-localuser", "new-aduser"] ||
    c.name in ["add-localgroupmember", "add-adgroupmember"] && HAS(c, "(?i)admin|remote (desktop|management)|operators"))
