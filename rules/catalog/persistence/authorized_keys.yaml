id: persistence.authorized_keys
version: "1"
title: SSH key authorised
description: Lets the holder of a key sign in later.
severity: high
tags: [persistence]
expr: |-
  WRITTEN(r"^authorized_keys2?$|" + NAMED(r"\.ssh/+(authorized_keys2?|rc)")) ||
  IS_COMMAND && shell_commands.exists(c,
    c.name in ["ssh-copy-id", "ssh-import-id"] || c.name == "gh" && FOLLOWS(c, "^(ssh|deploy)-key$", "^add$"))
