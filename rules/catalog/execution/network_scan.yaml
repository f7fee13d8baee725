id: execution.network_scan
version: "1"
title: Network scanned or passwords guessed
description: Runs a scanner or a password-guessing tool against another host.
severity: medium
tags: [execution]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    c.name.matches("^(nmap|masscan|zmap|rustscan|arp-scan|nikto|sqlmap|hydra|medusa|ncrack|gobuster|ffuf|msfconsole)$") &&
      !ONLY_ASKS(c) && !ENDS_WITH(c, LOOPBACK) ||
    IS_SOCKET(c) && HAS(c, "^-[a-z]*z") && HAS(c, "^[0-9]+-[0-9]+$"))
