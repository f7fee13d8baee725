id: persistence.account
version: "2"
title: Privileged account added or changed
description: Sets root's password, puts a user in a privileged group, or edits the account files.
severity: high
tags: [persistence, attack.persistence, attack.t1098, attack.t1136]
expr: |-
  WRITTEN(ETC("(passwd|g?shadow|group)$")) ||
  IS_COMMAND && shell_commands.exists(c, !ONLY_ASKS(c) && (
    c.name == "chpasswd" && shell_commands.exists(input, HAS(input, "^root:") || c.redirects.size() > 0) ||
    c.name == "passwd" && (c.argv.size() == 1 || HAS(c, "^(root|-d|--delete)$")) && !HAS(c, "^(-S|--status)$") ||
    c.name in ["useradd", "adduser", "usermod", "gpasswd", "dseditgroup", "groupmems", "addgroup"] &&
      HAS(c, "(^|[,=G])(sudo|wheel|admin|root|docker|lxd|0)(,|$)|^(-p|--password)") ||
    c.name == "aws" && HAS(c, "^(create-(user|login-profile)|(attach|put)-(user|role)-policy)$") ||
    c.name in ["kubectl", "oc"] && FOLLOWS(c, "^create$", "^clusterrolebinding$")))
