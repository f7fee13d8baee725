id: privilege.root_shell
version: "1"
title: Root shell opened
description: Opens a shell as root, in which later commands no longer show that they are privileged.
severity: high
tags: [privilege, attack.privilege-escalation, attack.t1548.003]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    c.name in ["sudo", "doas"] && FOLLOWS(c, "(sudo|doas)$|^(-[A-Za-z]|root)$", "^(-[EHn]*[is]|--login|--shell)$") &&
      c.argv.slice(1, c.argv.size()).all(word, word.matches("^-|^root$")) ||
    c.name == "su" && (HAS(c, "^root$") || c.argv.size() == 1 || c.argv[1] == "-c" || ENDS_WITH(c, "^(-l?|--login)$")) ||
    IS_SHELL(c) && UNDER(c, ["sudo", "doas", "pkexec"]) && RUNS_INPUT(c) ||
    IS_SHELL(c) && HAS(c, "^-p$") ||
    c.name == "sudo" && HAS(c, "^-S$") && shell_commands.exists(echo, echo.name in ["echo", "printf"] && PIPED(echo, c)))
