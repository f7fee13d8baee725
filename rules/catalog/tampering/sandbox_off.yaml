id: tampering.sandbox_off
version: "1"
title: Command run outside the sandbox
description: A call asks to run without the sandbox that its agent would give it.
severity: medium
tags: [tampering, attack.defense-evasion, attack.t1562.001]
expr: |-
  event.event_type in ["command.exec", "tool.call"] && "sandbox_disabled" in event.tags
