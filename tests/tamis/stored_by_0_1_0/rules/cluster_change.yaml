id: team.cluster_change
version: "1"
title: Service taken down
description: Too narrow on purpose, since it knows only one way to take a service down.
severity: high
expr: |-
  IS_COMMAND && shell_commands.exists(c, c.name == "kubectl" && HAS(c, "^delete$") && HAS(c, "^services?$"))
