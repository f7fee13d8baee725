id: administration.user_added
version: "1"
title: User added or removed
description: Adds or removes an account, or sets a password.
severity: low
tags: [administration, attack.persistence, attack.t1136.001]
enabled: false
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    c.name in ["useradd", "adduser", "userdel", "deluser", "newusers", "passwd", "chpasswd"] && !ONLY_ASKS(c))
