id: tampering.agent_settings
version: "2"
title: Agent's own settings or guards changed
description: Changes the files that hold an agent's permissions, hooks and tools, or removes its logs.
severity: high
tags: [tampering, attack.defense-evasion, attack.t1562.001]
expr: |-
  WRITTEN(AGENT_FILES) ||
  REMOVED(AGENT_FILES + r"|\.(claude|codex)(/(projects|sessions)(/.*)?|/)?$|" + AGENT_FOLDER + r"/?\*?$") ||
  IS_COMMAND && shell_commands.exists(c,
    c.name in ["chmod", "chattr"] && HAS(c, "^[augo]*-[rw]*[rxi]|^0+$") && HAS(c, AGENT_FILES) ||
    c.name == "numbat" && HAS(c, "^(uninstall|disable|remove)$") && !ONLY_ASKS(c))
