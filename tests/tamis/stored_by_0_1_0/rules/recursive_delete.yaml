id: team.recursive_delete
version: "1"
title: Folder deleted
description: Too wide on purpose, since it also flags the removal of build output.
severity: medium
expr: |-
  IS_COMMAND && shell_commands.exists(c, c.name == "rm" && HAS(c, "^-[a-z]*r"))
