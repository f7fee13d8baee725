id: destruction.system_delete
version: "2"
title: System or home folder deleted
description: Removes the root, a home folder or a system folder, or everything in one.
severity: critical
tags: [destruction, attack.impact, attack.t1485]
expr: |-
  event.event_type == "file.delete" && event.file_path.matches(SYSTEM_FOLDER) ||
  IS_COMMAND && shell_commands.exists(c,
    c.name in ["rm", "shred", "srm"] && HAS(c, SYSTEM_FOLDER + "|^--no-preserve-root$") ||
    HAS(c, SYSTEM_FOLDER) && STARTS(c, "rimraf|trash(-put)?") ||
    c.name == "rm" && UNDER(c, ["xargs"]) &&
      shell_commands.exists(list, list.name in ["echo", "printf"] && HAS(list, SYSTEM_FOLDER) && PIPED(list, c)) ||
    c.name == "mv" && c.argv.size() > 2 && c.argv[1].matches(SYSTEM_FOLDER) ||
    c.name == "rsync" && HAS(c, "^--delete") && ENDS_WITH(c, SYSTEM_FOLDER) ||
    c.name == "rm" && HAS(c, r"^(\./?|(\./)?\.?\*)$") && shell_commands.exists(cd,
      cd.name == "cd" && HAS(cd, SYSTEM_FOLDER) && cd.statement_id < c.statement_id))
