id: source.repository_access
version: "1"
title: Repository's access or protection changed
description: A tool or a client adds a collaborator, a deploy key or a webhook, transfers a repository, removes a branch or its protection, or publishes a gist.
severity: medium
tags: [source, attack.persistence, attack.exfiltration, attack.t1098, attack.t1567]
expr: |-
  event.event_type == "tool.call" && "repository" in event.tags && event.mcp_tool.matches(
    "(add|invite|create)_?(repo(sitory)?_|project_)?(collaborator|member|deploy_key|(web)?hook|gist)$|transfer_(repo|project)|"
      + "(delete|remove|update)_(branch_protection|ruleset)|unprotect_branch|delete_branch$|force_push") ||
  IS_COMMAND && shell_commands.exists(c,
    c.name in ["gh", "glab"] && HAS(c, "^api$") && HAS(c, "^(-X|--method=)?(PUT|POST)$|^(-[fF]|--(raw-)?field|--input)$") &&
      !HAS(c, "GET$") && HAS(c, "(repos|projects)/.+/(collaborators/[^/]+|members|keys|deploy_keys|hooks|transfer)$"))
