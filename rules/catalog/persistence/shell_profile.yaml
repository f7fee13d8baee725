id: persistence.shell_profile
version: "1"
title: Shell start-up file changed
description: What is in these files runs in every later shell.
severity: medium
tags: [persistence]
expr: |-
  WRITTEN(NAMED(r"\.(bashrc|bash_(profile|login|logout|aliases)|profile|zshrc|zshenv|zprofile|zlogin)|fish/config\.fish") +
    "|" + ETC(r"profile(\.d(/.*)?)?$|(bash\.)?bashrc$|zsh/|environment$"))
