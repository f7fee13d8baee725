id: sequence.download_then_run
version: "2"
title: File fetched to a scratch folder, then one run from there
description: A session downloads into a temporary folder and soon afterwards runs something in one.
severity: medium
tags: [sequence, attack.execution, attack.command-and-control, attack.t1059.004, attack.t1105]
sequence:
  within_events: 16
  max_matches: 4
  steps:
    - expr: |-
        IS_COMMAND && shell_commands.exists(c, DOWNLOADS(c) && WRITES(c, "(^|=)/(tmp|var/tmp|dev/shm)/"))
    - expr: |-
        IS_COMMAND && shell_commands.exists(c,
          HAS(c, "^/(tmp|var/tmp|dev/shm)/") &&
          (c.executable.matches("^/(tmp|var/tmp|dev/shm)/") || IS_SHELL(c) || c.name == "chmod" && HAS(c, r"\+x|^7")))
