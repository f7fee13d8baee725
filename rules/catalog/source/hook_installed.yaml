id: source.hook_installed
version: "1"
title: Git set to run a command
description: Adds a hook, or a setting that makes later git commands run a program.
severity: medium
tags: [source]
expr: |-
  WRITTEN(r"(^|/)\.git/(hooks/[\w-]*|config)$") ||
  IS_COMMAND && shell_commands.exists(c, c.name == "git" && (
    FOLLOWS(c, r"(?i)^core\.(hookspath|sshcommand|fsmonitor)$|^filter\..+\.(clean|smudge)$", ".") ||
    FOLLOWS(c, r"^(alias\..+|credential\.helper)$", "^!") ||
    HAS(c, r"(?i)^core\.(sshcommand|fsmonitor)=|^alias\.[^=]+=!")))
