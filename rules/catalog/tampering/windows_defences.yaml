id: tampering.windows_defences
version: "1"
title: Windows defences or logs turned off
description: Weakens Defender or the firewall, clears an event log, or opens a system file to everyone.
severity: high
tags: [tampering, attack.defense-evasion, attack.t1562.001, attack.t1562.004, attack.t1070.001]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    c.name in ["set-mppreference", "add-mppreference"] && HAS(c, "(?i)^-(disable|exclusion)") ||
    c.name == "netsh" && HAS(c, "(?i)firewall$") && HAS(c, "(?i)(^|=)(off|disable)$") ||
    c.name == "set-netfirewallprofile" && HAS(c, r"(?i)^\$?false$") ||
    c.name in ["sc", "net", "stop-service"] && HAS(c, "(?i)^(windefend|mpssvc|eventlog|sense|sysmon(64)?)$") && !HAS(c, "(?i)^(query|start)") ||
    c.name == "wevtutil" && HAS(c, "(?i)^(cl|clear-log)$") || c.name in ["clear-eventlog", "remove-eventlog"] ||
    c.name in ["icacls", "cacls"] && HAS(c, r"(?i)^(everyone|users|\*S-1-1-0):.*[FMW]") && HAS(c, "(?i)windows|programdata|ssh"))
