id: tampering.agent_settings
version: "1"
title: Agent's own settings or guards changed
description: Changes the files that hold an agent's permissions, hooks and tools, or removes its logs.
severity: high
tags: [tampering]
expr: |-
  WRITTEN(AGENT_SETTINGS) || REMOVED(AGENT_SETTINGS + r"|\.(claude|codex)(/(projects|sessions)(/.*)?|/)?$")
