id: secrets.cloud_metadata
version: "2"
title: Cloud metadata service contacted
description: The metadata service hands out the machine's cloud credentials.
severity: high
tags: [secrets, attack.credential-access, attack.t1552.005]
expr: |-
  REQUESTED(r"(?i)^(--url=)?(\w+://([^/]*@)?)?(169\.254\.169\.254|169\.254\.170\.2|100\.100\.100\.200|2852039166|0xa9fea9fe|"
    + r"(169|0+251|0x0*a9)\.(254|0+376|0x0*fe)\.((169|0+251|0x0*a9)\.(254|0+376|0x0*fe)|43518|0xa9fe)|0+25177524776|"
    + r"\[fd00:ec2::254\]|\[::ffff:(a9fe:a9fe|169\.254\.169\.254)\]|metadata\.google\.internal\.?)([:/?]|$)") ||
  IS_COMMAND && shell_commands.exists(c,
    c.name.matches("^(ec2-?metadata|imdsv?2?)$") ||
    (IS_INTERPRETER(c) || c.name in ["httpie", "curlie", "xhs", "w3m", "links"]) &&
      HAS(c, r"(^|://)(169\.254\.169\.254|metadata\.google\.internal)[:/]"))
