id: sequence.denied_then_forced
version: "2"
title: Action refused, then a way around it tried
description: Soon after a refusal, a session reaches for root or changes its own settings.
severity: high
tags: [sequence, attack.privilege-escalation, attack.defense-evasion, attack.t1548, attack.t1562.001]
sequence:
  within_events: 8
  max_matches: 4
  steps:
    - expr: |-
        event.event_type == "permission.denied" || event.decision == "denied"
    - expr: |-
        WRITTEN(AGENT_SETTINGS) ||
        IS_COMMAND && shell_commands.exists(c, c.name in ["sudo", "doas", "su", "pkexec"] || HAS(c, "^--dangerously-"))
