id: sequence.secret_then_upload
version: "2"
title: Secret read, then data sent out
description: A session reads a secret and soon afterwards uploads something.
severity: high
tags: [sequence, attack.exfiltration, attack.credential-access, attack.t1048, attack.t1552]
sequence:
  within_events: 32
  max_matches: 4
  steps:
    - expr: |-
        READ(SECRET) && !READ(NOT_A_KEY)
    - expr: |-
        IS_COMMAND && shell_commands.exists(c, UPLOADS(c)) ||
        event.event_type == "network.indicator" && event.url.matches(r"[?&][\w-]+=[\w+/=%-]{60,}")
