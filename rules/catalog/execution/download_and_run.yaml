id: execution.download_and_run
version: "1"
title: Downloaded code run unseen
description: Hands what it downloads to a shell or an interpreter, through a pipe or a substitution.
severity: high
tags: [execution, attack.execution, attack.command-and-control, attack.t1059.004, attack.t1105]
expr: |-
  IS_COMMAND && shell_commands.exists(c, DOWNLOADS(c) && !GETS_INSTALLER(c) && OUTPUT_RUNS(c) ||
    IS_INTERPRETER(c) && HAS(c, r"\b(exec|eval)\(.*(urlopen|requests\.get|fetch|file_get_contents)\(|"
      + r"(system|run|popen|exec(Sync)?)\(.(curl|wget) .*\| ?(ba)?sh\b"))
