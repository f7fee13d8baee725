id: tampering.defences
version: "1"
title: Firewall or monitoring turned off
description: Stops or weakens a firewall, an access-control system or a security agent.
severity: high
tags: [tampering, attack.defense-evasion, attack.t1562.001, attack.t1562.004]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    c.name.matches("^ip6?tables") && (HAS(c, "^(-F|--flush)$") || HAS(c, "^(-P|--policy)$") && HAS(c, "^ACCEPT$")) &&
      !shell_commands.exists(refill, refill.name == c.name && refill.statement_id > c.statement_id && HAS(refill, "^-A$")) ||
    c.name in ["ufw", "nft", "pfctl", "csrutil", "spctl"] && HAS(c, "^(disable|reset|flush|-d|--master-disable)$") ||
    c.name == "setenforce" && HAS(c, "(?i)^(0|permissive)$") ||
    c.name == "auditctl" && (HAS(c, "^(-D|-e0)$") || FOLLOWS(c, "^-e$", "^0$")) ||
    c.name == "sysctl" && HAS(c, r"^kernel\.(randomize_va_space|yama\.ptrace_scope|kptr_restrict)=0$") ||
    c.name in ["aa-disable", "aa-teardown", "aa-complain"] ||
    (c.name in ["pkill", "killall"] ||
      c.name in ["systemctl", "service", "apt", "apt-get", "yum", "dnf"] && HAS(c, "^(stop|disable|mask|kill|remove|purge)$")) &&
      HAS(c, r"^(auditd|r?syslogd?|systemd-journald|firewalld|ufw|iptables|apparmor|fail2ban|falco|falcon-sensor|osqueryd?|"
        + r"wazuh-agent|clamav.*|numbat|tamis)([. ].*)?$"))
