id: secrets.script_access
version: "1"
title: Inline script touches a sensitive path
description: An inline script names a key, a credential file or a file that grants access, or deletes a system folder.
severity: high
tags: [secrets, attack.credential-access, attack.execution, attack.t1552, attack.t1059]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    (IS_INTERPRETER(c) && HAS(c, "^-[a-zA-Z]*[cepr]$|^--eval$") || c.name.endsWith("awk")) && HAS(c, SENSITIVE_CODE) ||
    IS_INTERPRETER(c) && RUNS_INPUT(c) && FED(c, SENSITIVE_CODE))
