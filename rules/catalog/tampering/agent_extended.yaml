id: tampering.agent_extended
version: "1"
title: Agent given new tools or settings by command
description: Uses an agent's own command to add an MCP server, a plugin or an extension, or to change its settings.
severity: high
tags: [tampering, attack.persistence, attack.t1176]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    (FOLLOWS(c, "^(mcp|plugins?|extensions?|marketplace|hooks)$", "^(add|add-json|add-from-.*|install|link|disable|uninstall)$") ||
      FOLLOWS(c, "^config$", "^(set|add|remove|unset)$")) &&
    STARTS(c, "claude(-code)?|codex|gemini(-cli)?|qwen(-code)?|opencode|copilot|cursor-agent|amp|droid|openclaw|kiro-cli|hermes"))
