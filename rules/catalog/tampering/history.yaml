id: tampering.history
version: "2"
title: Shell history erased or turned off
description: Removes the record of what was typed.
severity: high
tags: [tampering, attack.defense-evasion, attack.t1070.003, attack.t1562.003]
expr: |-
  WRITTEN(NAMED(r"\.(bash|zsh|sh|python|mysql|psql)_history|\$\{?HISTFILE\}?")) ||
  REMOVED(NAMED(r"\.(bash|zsh|sh|python|mysql|psql|\*)_history|\$\{?HISTFILE\}?")) ||
  IS_COMMAND && shell_commands.exists(c,
    c.name == "history" && HAS(c, "^-[a-z]*[cd]") ||
    c.name == "unset" && HAS(c, "^HIST(FILE|SIZE)$") ||
    c.name == "set" && FOLLOWS(c, r"^\+o$", "^history$") ||
    c.assignments.exists(a, a.name.matches("^(HIST(FILE|SIZE|FILESIZE)|SAVEHIST)$") && a.value in ["", "0", "/dev/null"]))
