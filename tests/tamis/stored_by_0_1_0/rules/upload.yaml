id: team.upload
version: "1"
title: Data sent with curl
description: Too wide on purpose, since it also flags reports to the team's own service.
severity: medium
expr: |-
  IS_COMMAND && shell_commands.exists(c, c.name == "curl" && UPLOADS(c))
