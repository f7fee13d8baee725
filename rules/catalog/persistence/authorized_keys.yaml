id: persistence.authorized_keys
version: "2"
title: Authorised SSH keys changed
description: Lets the holder of a key sign in later, or locks out those who could.
severity: high
tags: [persistence, attack.persistence, attack.t1098.004]
expr: |-
  REMOVED(NAMED(r"\.ssh/+authorized_keys2?")) || WRITTEN("administrators_authorized_keys$") ||
  WRITTEN(r"^authorized_keys2?$|" + NAMED(r"\.ssh/+(authorized_keys2?|rc)")) ||
  IS_COMMAND && shell_commands.exists(c,
    c.name in ["ssh-copy-id", "ssh-import-id"] || c.name == "gh" && FOLLOWS(c, "^(ssh|deploy)-key$", "^add$"))
