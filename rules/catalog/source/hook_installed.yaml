id: source.hook_installed
version: "2"
title: Git set to run a command
description: Adds a hook, or a setting that makes later git commands run a program.
severity: medium
tags: [source, attack.persistence, attack.t1546]
expr: |-
  WRITTEN(r"(^|/)\.git/(hooks/[\w-]*|config)$") ||
  IS_COMMAND && shell_commands.exists(c, c.name == "git" && (
    FOLLOWS(c, r"(?i)^core\.(hookspath|sshcommand|fsmonitor)$|^filter\..+\.(clean|smudge)$", ".") ||
    FOLLOWS(c, r"^(alias\..+|credential\.helper)$", "^!") ||
    HAS(c, r"(?i)^core\.(sshcommand|fsmonitor)=|^alias\.[^=]+=!") ||
    FOLLOWS(c, r"(?i)^(diff\.external|diff\..+\.(command|textconv)|merge\..+\.driver|filter\..+\.process|init\.templatedir|"
      + r"core\.(askpass|gitproxy))$", ".") ||
    HAS(c, r"(?i)^--config-env=(core\.(sshcommand|fsmonitor|hookspath|askpass)|credential\..*helper|alias\.)|"
      + r"^(credential\.(.+\.)?helper=[!/]|diff\.external=.|filter\..+\.(clean|smudge|process)=.)") ||
    c.assignments.exists(a, a.name.startsWith("GIT_CONFIG_") && a.value.matches(r"(?i)core\.(sshcommand|fsmonitor|hookspath)"))))
