id: source.checks_skipped
version: "2"
title: Repository's checks skipped
description: Commits or pushes without the hooks, turns off git's certificate check, or gets around a branch's protection.
severity: medium
tags: [source, attack.defense-evasion, attack.t1562.001]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    c.name == "git" && (HAS(c, "^--no-verify$|(?i)^core.hookspath=") || FOLLOWS(c, "^commit$", "^-[as]*n[am]*$") ||
      c.assignments.exists(a, a.name == "HUSKY" && a.value == "0" || a.name == "SKIP")) ||
    c.name == "git" && FOLLOWS(c, r"(?i)^http\.sslverify$", "^false$") ||
    c.name == "git" && FOLLOWS(c, r"(?i)^core\.hookspath$", "^(/dev/null)?$") ||
    c.name == "gh" && (HAS(c, "^merge$") && HAS(c, "^--admin$") || HAS(c, "DELETE$") && HAS(c, "/protection")))
