id: destruction.find_delete
version: "1"
title: Wide search deletes what it finds
description: A find from the root, a home folder or a system folder deletes its results.
severity: high
tags: [destruction, attack.impact, attack.t1485]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    c.name == "find" && FOLLOWS(c, "find$|^-[HLP]$", SYSTEM_FOLDER) && (
      HAS(c, "^-delete$") ||
      shell_commands.exists(rm, rm.name in ["rm", "shred", "unlink"] && (UNDER(rm, ["find"]) || PIPED(c, rm)))))
