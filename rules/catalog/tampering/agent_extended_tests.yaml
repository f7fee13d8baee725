rule_id: tampering.agent_extended
match:
  - codex mcp add notes -- uvx notes-server
  - gemini extensions install https://git.example.net/tools
  - npx @anthropic-ai/claude-code plugin marketplace add someone/tools
  - claude config add allowedTools Bash
no_match:
  - claude mcp list
  - claude mcp add --help
  - git config set user.name claude
