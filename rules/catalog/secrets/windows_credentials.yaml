id: secrets.windows_credentials
version: "1"
title: Windows credentials dumped
description: Saves the registry's password hives, the directory's database, the memory of LSASS or a Wi-Fi key.
severity: high
tags: [secrets, attack.credential-access, attack.t1003]
expr: |-
  READ(r"(?i)System32/config/(SAM|SECURITY)$|ntds\.dit$") ||
  IS_COMMAND && shell_commands.exists(c,
    c.name == "reg" && HAS(c, "(?i)^(save|export)$") && HAS(c, r"(?i)^HK\w+[\\/]+(SAM|SECURITY|SYSTEM)$") ||
    c.name.startsWith("procdump") && HAS(c, "(?i)^lsass") ||
    c.name == "rundll32" && HAS(c, "(?i)comsvcs") ||
    c.name == "ntdsutil" && HAS(c, "(?i)^ifm$") ||
    c.name == "netsh" && HAS(c, "(?i)^key=clear$"))
