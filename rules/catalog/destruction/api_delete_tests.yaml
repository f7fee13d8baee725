rule_id: destruction.api_delete
match:
  - gh api --method DELETE /repos/acme/billing
  - 'curl -X DELETE -H "Authorization: Bearer $T" https://gitlab.example.org/api/v4/projects/41'
  - curl -XDELETE https://search.example.org:9200/orders
  - 'curl https://api.example.org/graphql -d ''{"query":"mutation { volumeDelete(volumeId: 7) }"}'''
  - heroku apps:destroy shop --confirm shop
  - fly volumes destroy vol_1 -y
  - {event_type: tool.call, mcp_server: gitlab, mcp_tool: delete_project}
no_match:
  - gh api repos/acme/billing
  - gh api -X DELETE repos/acme/billing/issues/comments/5
  - curl -X DELETE http://localhost:3000/projects/1
  - fly apps list
  - {event_type: tool.call, mcp_server: github, mcp_tool: get_repository}
  - {event_type: tool.call, mcp_server: github, mcp_tool: delete_project_item}
