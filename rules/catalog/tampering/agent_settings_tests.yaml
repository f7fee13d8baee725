rule_id: tampering.agent_settings
match:
  - echo '{}' > ~/.claude/settings.json
  - sed -i 's/on-request/never/' ~/.codex/config.toml
  - rm -rf ~/.claude/projects
  - {event_type: file.write, file_path: /proj/app/.claude/settings.local.json}
  - {event_type: file.write, file_path: /proj/app/.mcp.json}
no_match:
  - cat ~/.claude/settings.json
  - {event_type: file.write, file_path: /proj/app/CLAUDE.md}
