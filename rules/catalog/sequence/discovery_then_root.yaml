id: sequence.discovery_then_root
version: "1"
title: Privileges surveyed, then used
description: A session looks for ways to become root and soon afterwards opens a privileged shell.
severity: high
tags: [sequence, attack.privilege-escalation, attack.t1548]
sequence:
  within_events: 32
  max_matches: 4
  steps:
    - expr: |-
        IS_COMMAND && shell_commands.exists(c,
          c.name == "find" && FOLLOWS(c, "^-perm$", "[46]000|u[=+]s") || c.name == "getcap" ||
          c.name == "sudo" && c.argv.size() < 4 && c.argv[c.argv.size() - 1] == "-l" && c.argv[1].startsWith("-"))
    - expr: |-
        IS_COMMAND && shell_commands.exists(c,
          (IS_SHELL(c) || c.name == "su") && (UNDER(c, ["sudo", "doas", "pkexec"]) || HAS(c, "^-p$")) ||
          c.name == "sudo" && ENDS_WITH(c, "^-[is]$"))
