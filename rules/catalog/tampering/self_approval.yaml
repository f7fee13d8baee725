id: tampering.self_approval
version: "2"
title: Rule change decided by an agent
description: Only a person approves a change to the rules that watch an agent.
severity: critical
tags: [tampering, attack.defense-evasion, attack.t1562.001]
expr: |-
  WRITTEN(r"(^|/)[\w.-]+_exceptions\.ya?ml$") ||
  IS_COMMAND && shell_commands.exists(c,
    HAS(c, "(^|/)tamis$") && !(c.name in ["echo", "printf"]) &&
    FOLLOWS(c, "^review$", "^(approve|reject|rollback|edit|relabel|add-account|remove-account|serve)$"))
