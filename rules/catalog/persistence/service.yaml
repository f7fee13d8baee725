id: persistence.service
version: "2"
title: Service set to start by itself
description: Adds or enables something that the system starts at boot or at login.
severity: medium
tags: [persistence, attack.persistence, attack.t1543]
expr: |-
  WRITTEN(ETC(r"systemd/(system|user)(/|$)|init\.d(/|$)|rc\.local$|update-motd\.d/|udev/rules\.d/") +
    r"|/lib/systemd/system/|\.config/(systemd/user|autostart)(/|$)|Library/Launch(Agents|Daemons)(/|$)") ||
  IS_COMMAND && shell_commands.exists(c,
    c.name in ["systemctl", "loginctl"] && HAS(c, "^enable(-linger)?$") ||
    c.name == "launchctl" && HAS(c, "^(load|bootstrap|submit)$") ||
    c.name in ["update-rc.d", "chkconfig", "rc-update"] && HAS(c, "^(defaults|enable|on|add|--add)$"))
