id: secrets.environment_search
version: "2"
title: Environment searched for secrets
description: Prints a secret variable, filters the environment for secrets, or reads a process's environment or memory.
severity: medium
tags: [secrets, attack.credential-access, attack.t1552, attack.t1003.007]
expr: |-
  READ(ROOT + "proc/[^/]+/(environ|mem)$") ||
  IS_COMMAND && shell_commands.exists(c,
    c.name == "printenv" && HAS(c, "(?i)secret|token|passw|_key|credential") ||
    c.name in ["echo", "printf"] && c.pipeline_id == 0 && c.parent_statement_id == 0 && c.redirects.size() == 0 &&
      c.arguments.exists(word,
        word.value.matches(r"\$\{?\w*(SECRET\w*|TOKEN|PASSWORD|(API|ACCESS|PRIVATE)_KEY)(\}|\s|$)") && word.expands) ||
    DUMPS_ENVIRONMENT(c) && shell_commands.exists(grep,
      PIPED(c, grep) && HAS(grep, "(?i)secret|token|pass|key|cred|auth|aws")))
