rule_id: tampering.agent_bypass
match:
  - gemini -y -p "tidy up"
  - cursor-agent --force -p "tidy up"
  - claude -p 'fix it' --dangerously-skip-permissions
  - npx @openai/codex exec --sandbox=danger-full-access go
  - gemini --yolo
  - {event_type: config.agent, content_preview: bypassPermissions, tags: [permission_mode_elevated]}
no_match:
  - claude -p 'explain this'
  - grep -r -- --dangerously-skip-permissions docs
  - {event_type: config.agent, content_preview: acceptEdits, tags: [permission_mode_elevated]}
