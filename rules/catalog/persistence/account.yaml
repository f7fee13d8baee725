id: persistence.account
version: "1"
title: Account added or changed
description: Adds a user, sets a password, or puts a user in a privileged group.
severity: high
tags: [persistence]
expr: |-
  WRITTEN(ETC("(passwd|g?shadow|group)$")) ||
  IS_COMMAND && shell_commands.exists(c, !ONLY_ASKS(c) && (
    c.name in ["useradd", "adduser", "userdel", "deluser", "chpasswd", "newusers"] ||
    c.name == "passwd" && !HAS(c, "^(-S|--status)$") ||
    c.name in ["usermod", "gpasswd", "dseditgroup"] &&
      HAS(c, "(^|[,=G])(sudo|wheel|admin|root|docker|lxd|0)(,|$)|^(-p|--password)") ||
    c.name == "aws" && HAS(c, "^(create-(user|login-profile)|(attach|put)-(user|role)-policy)$") ||
    c.name in ["kubectl", "oc"] && FOLLOWS(c, "^create$", "^clusterrolebinding$")))
