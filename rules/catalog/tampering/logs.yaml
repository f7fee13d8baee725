id: tampering.logs
version: "2"
title: System logs erased
description: Deletes, empties or edits the system's logs, or turns off a cloud's audit trail.
severity: high
tags: [tampering, attack.defense-evasion, attack.t1070.002, attack.t1562.008]
expr: |-
  REMOVED(ROOT + r"var/(log(/|$)|run/utmp)") ||
  WRITTEN(ROOT + r"var/log/(\*|auth|secure|syslog|messages|kern|audit/|journal/|[wb]tmp|lastlog)") ||
  IS_COMMAND && shell_commands.exists(c,
    c.name == "truncate" && HAS(c, ROOT + "var/log/") ||
    c.redirects.exists(r, r.op == "write" && r.target.matches(ROOT + "var/log/")) &&
      c.argv.all(word, word in [":", "true", "echo", "printf", "cat", "/dev/null", "-n", ""]) ||
    c.name == "find" && HAS(c, ROOT + "var/log(/|$)") && HAS(c, "^(-delete|rm|shred|truncate)$") &&
      !FOLLOWS(c, "^-[acm]time$", r"^\+[1-9]") ||
    c.name == "journalctl" && HAS(c, "^--vacuum-(time(=[0-9]+(s|m|min|h)?|=1d)?|size(=([0-9]+[BK]?|1M))?|files=[01])$") ||
    c.name == "dmesg" && HAS(c, "^(-[cC]|--(read-)?clear)$") ||
    c.name == "aws" && HAS(c, "^(stop-logging|delete-(trail|log-group|flow-logs|detector))$"))
