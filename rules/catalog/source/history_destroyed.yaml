id: source.history_destroyed
version: "1"
title: Repository's history destroyed
description: Rewrites all history, drops the means to recover commits, or deletes the repository.
severity: medium
tags: [source, attack.impact, attack.t1485]
expr: |-
  REMOVED(r"(^|/)\.git/?$") ||
  IS_COMMAND && shell_commands.exists(c, c.name == "git" && (
    HAS(c, "^filter-(branch|repo)$") || FOLLOWS(c, "^reflog$", "^(expire|delete)$") || HAS(c, "^--prune=(now|all)$") ||
    HAS(c, "^branch$") && FOLLOWS(c, "^-D$", "^(main|master)$")))
