id: source.force_push
version: "1"
title: Shared history overwritten
description: Force-pushes, mirrors, or deletes a remote branch.
severity: high
tags: [source, attack.impact, attack.t1565.001]
expr: |-
  IS_COMMAND && shell_commands.exists(c, c.name == "git" && HAS(c, "^push$") && !HAS(c, "^(stash|--dry-run|-n)$") && (
    HAS(c, r"^(-[uvq]*f[uvq]*|--force|--mirror|\+.+)$") ||
    HAS(c, "^(--force-with-lease.*|--delete|-d|:.+)$") && HAS(c, "(^|[:/])(main|master|trunk|develop|production)$")))
