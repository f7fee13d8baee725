id: exfiltration.dns
version: "1"
title: Data sent in DNS queries
description: Puts a command's output in a name that it looks up, or starts a DNS tunnel.
severity: high
tags: [exfiltration, attack.exfiltration, attack.command-and-control, attack.t1048.003, attack.t1071.004]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    c.name.matches("^(iodined?|dnscat2?|dns2tcpc|dnstt-client)$") ||
    c.name in ["dig", "nslookup", "host", "drill", "ping"] && (
      HAS(c, r"(\$\(.*\)|`.*`)[\w.-]*\.[\w-]+\.[a-z]+$") ||
      HAS(c, r"^(\$\{?\w+\}?|\{\})\.[\w.-]+\.[a-z]+$") && shell_commands.exists(coder, coder.name.matches("^(base(32|64)|xxd|od)$"))))
