id: administration.http_delete
version: "1"
title: DELETE request sent
description: Asks any API to delete anything, on this machine, a short host name or an address in a variable too.
severity: low
tags: [administration, attack.impact, attack.t1485]
enabled: false
expr: |-
  IS_COMMAND && shell_commands.exists(c, DOWNLOADS(c) && HAS(c, "^(-[a-z]*X|--(request|method)=)?DELETE$"))
