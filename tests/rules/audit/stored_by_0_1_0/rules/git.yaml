id: team.git
version: "1"
title: Git was run
severity: low
expr: IS_COMMAND && shell_commands.exists(c, c.name == "git")
