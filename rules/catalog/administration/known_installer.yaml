id: administration.known_installer
version: "1"
title: Well-known installer run
description: Runs the installer of Rust or uv straight from its maker's address, as their manuals say to.
severity: low
tags: [administration, attack.command-and-control, attack.t1105]
enabled: false
expr: |-
  IS_COMMAND && shell_commands.exists(c, GETS_INSTALLER(c) && OUTPUT_RUNS(c))
