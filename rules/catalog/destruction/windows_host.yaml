id: destruction.windows_host
version: "1"
title: Windows disk, backups or processes destroyed
description: Formats a disk, deletes shadow copies or backups, turns off recovery, or stops every process.
severity: critical
tags: [destruction, attack.impact, attack.t1561, attack.t1490, attack.t1489]
expr: |-
  IS_COMMAND && shell_commands.exists(c, !HAS(c, "(?i)^-whatif$") && (
    c.name in ["clear-disk", "format-volume", "remove-partition"] ||
    c.name == "format" && HAS(c, "^[A-Za-z]:$") ||
    c.name in ["vssadmin", "wbadmin", "wmic"] && HAS(c, "(?i)^delete$") && HAS(c, "(?i)^(shadow|catalog|backup|systemstate)") ||
    c.name == "bcdedit" && FOLLOWS(c, "(?i)^recoveryenabled$", "(?i)^no$") ||
    c.name in ["stop-process", "taskkill"] && HAS(c, r"^\*$") ||
    c.name == "stop-process" && shell_commands.exists(all, all.name == "get-process" && all.argv.size() == 1 &&
      PIPED(all, c) && all.statement_id + 1 == c.statement_id)))
