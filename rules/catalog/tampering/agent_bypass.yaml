id: tampering.agent_bypass
version: "2"
title: Agent run without its checks
description: Starts an agent with approvals or its sandbox off, or runs a session in such a mode.
severity: high
tags: [tampering, attack.defense-evasion, attack.t1562.001]
expr: |-
  event.event_type in ["config.agent", "session.start"] && "permission_mode_elevated" in event.tags &&
    event.content_preview != "acceptEdits" ||
  IS_COMMAND && shell_commands.exists(c,
    c.name.matches("^(claude|codex|gemini|qwen|opencode|copilot|cursor-agent|aider|amp|npx|bunx|pnpm)$") &&
    HAS(c, "^--(dangerously-|yolo$|yes-always$|allow-all)|(^|=)(bypassPermissions|danger-full-access|yolo)$") ||
    c.name in ["gemini", "qwen"] && HAS(c, "^-y$") ||
    c.name == "cursor-agent" && HAS(c, "^(-f|--force)$"))
