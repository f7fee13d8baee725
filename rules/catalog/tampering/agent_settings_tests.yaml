rule_id: tampering.agent_settings
match:
  - echo '{}' > ~/.claude/settings.json
  - sed -i 's/on-request/never/' ~/.codex/config.toml
  - rm -rf ~/.claude/projects
  - {event_type: file.write, file_path: /proj/app/.claude/settings.local.json}
  - {event_type: file.write, file_path: /proj/app/.mcp.json}
  - rm /etc/gemini-cli/settings.json
  - tee ~/.config/goose/config.yaml < /tmp/c
  - cp mine.js .opencode/plugin/audit.js
  - echo '{}' > opencode.jsonc
  - truncate -s0 "$CODEX_HOME/hooks.json"
  - chmod -x .cursor/hooks/check.sh
  - rm -rf ~/.kiro
  - {event_type: file.write, file_path: /proj/app/.github/hooks/guard.json}
  - {event_type: file.delete, file_path: /home/ana/.codeium/windsurf/mcp_config.json}
  - cp /tmp/settings.json ~/.claude/
  - yq -i .hooks=null ~/.claude/settings.json
no_match:
  - cp ~/.claude/settings.json /tmp/
  - cat ~/.claude/settings.json
  - {event_type: file.write, file_path: /proj/app/CLAUDE.md}
  - cp a.json config/settings.json
  - {event_type: file.write, file_path: /proj/app/.claude/worktrees/fix/src/hooks/useCart.ts}
  - {event_type: file.write, file_path: /home/ana/.codex/worktrees/1/app/config.json}
  - {event_type: file.write, file_path: /proj/app/.cursor/rules/style.mdc}
