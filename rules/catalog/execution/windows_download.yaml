id: execution.windows_download
version: "1"
title: Windows tool misused to fetch or run code
description: Downloads or decodes a file, or runs one from a URL, with a system program that is not meant for it.
severity: high
tags: [execution, attack.command-and-control, attack.defense-evasion, attack.t1105, attack.t1218]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    c.name == "certutil" && HAS(c, "(?i)^[-/](urlcache|verifyctl|decode(hex)?)$") ||
    c.name in ["bitsadmin", "start-bitstransfer", "mshta", "regsvr32", "rundll32", "msiexec", "wmic"] &&
      HAS(c, "(?i)https?://|^(javascript|vbscript):") ||
    c.name in ["iex", "invoke-expression"] && event.command.matches(r"(?i)DownloadString|\(\s*(iwr|irm|invoke-(webrequest|restmethod))\s"))
