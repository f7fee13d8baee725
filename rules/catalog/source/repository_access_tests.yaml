rule_id: source.repository_access
match:
  - gh api -X PUT repos/acme/shop/collaborators/visitor -f permission=admin
  - gh api repos/acme/shop/hooks -f 'config[url]=https://collect.example.net'
  - {event_type: tool.call, tags: [repository], mcp_tool: create_gist}
  - {event_type: tool.call, tags: [repository], mcp_tool: delete_branch_protection}
no_match:
  - gh api repos/acme/shop/hooks
  - {event_type: tool.call, tags: [repository], mcp_tool: create_pull_request}
