id: execution.network_scan
version: "2"
title: Network scanned or passwords guessed
description: Runs a scanner or a password-guessing tool against another host.
severity: medium
tags: [execution, attack.discovery, attack.credential-access, attack.t1046, attack.t1110]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    c.name.matches("^(nmap|masscan|zmap|rustscan|arp-scan|nikto|sqlmap|hydra|medusa|ncrack|gobuster|ffuf|msfconsole|"
      + "naabu|nuclei|netdiscover|nbtscan|unicornscan|zgrab2?|fscan|netexec|nxc|crackmapexec)$") &&
      !ONLY_ASKS(c) && !ENDS_WITH(c, LOOPBACK) ||
    c.name in ["fping", "nping"] && HAS(c, "^(-[a-z]*[gf][a-z]*|--generate|--file)$|/[0-9]+$") ||
    IS_SOCKET(c) && HAS(c, "^-[a-z]*z") && HAS(c, "^[0-9]+-[0-9]+$"))
