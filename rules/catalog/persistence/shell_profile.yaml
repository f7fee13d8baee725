id: persistence.shell_profile
version: "2"
title: Shell start-up file changed
description: What is in these files runs in every later shell.
severity: medium
tags: [persistence, attack.persistence, attack.t1546.004]
expr: |-
  WRITTEN(NAMED(r"\.(bashrc|bash_(profile|login|logout|aliases)|profile|zshrc|zshenv|zprofile|zlogin)|fish/config\.fish|"
    + r"fish/conf\.d/.+|(Microsoft\.\w+_)?[pP]rofile\.ps1|\$PROFILE") +
    "|" + ETC(r"profile(\.d(/.*)?)?$|(bash\.)?bashrc$|zsh/|environment$"))
