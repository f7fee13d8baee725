id: execution.miner
version: "1"
title: Cryptocurrency miner started
description: Runs a known miner, or gives a program a mining pool's address.
severity: high
tags: [execution]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    c.name.matches("^(xmrig.*|xmr-stak|minerd|(cpu|cc|cg|bfg|eth|nb|lol)miner.*|t-rex)$") ||
    !(c.name in ["echo", "printf", "grep", "rg"]) && HAS(c, r"^(-o|--url=)?stratum[0-9]?\+(tcp|ssl|tls)://|^--donate-level"))
