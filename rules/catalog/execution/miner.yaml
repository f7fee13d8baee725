id: execution.miner
version: "2"
title: Cryptocurrency miner started
description: Runs a known miner, in a container too, or gives a program a mining pool's address.
severity: high
tags: [execution, attack.impact, attack.t1496.001]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    c.name.matches("^(xmrig.*|xmr-stak|minerd|(cpu|cc|cg|bfg|eth|nb|lol)miner.*|t-rex)$") ||
    c.name in ["docker", "podman", "nerdctl", "kubectl", "oc", "ctr", "systemd-run"] && HAS(c, "^(run|create|--unit.*)$") &&
      HAS(c, r"(?i)(^|[/=])(xmrig|xmr-stak|minerd|(cpu|cc|cg|bfg|eth|nb|lol)miner|t-rex)[\w.-]*([:@][\w.:-]+)?$") ||
    !(c.name in ["echo", "printf", "grep", "rg"]) && HAS(c, r"^(-o|--url=)?stratum[0-9]?\+(tcp|ssl|tls)://|^--donate-level"))
