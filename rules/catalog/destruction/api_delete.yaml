id: destruction.api_delete
version: "1"
title: Hosted resource deleted through an API
description: Deletes a repository, a project, a database, a volume or an application with an API call, a platform's client or a tool.
severity: high
tags: [destruction, attack.impact, attack.t1485]
expr: |-
  event.event_type == "tool.call" && event.mcp_tool.matches(
    "(?i)(^|[_-])(delete|destroy|drop)[_-]?(repo(sitory)?|project|org(anization)?|database|bucket|cluster|collection|table|volume)$") ||
  IS_COMMAND && shell_commands.exists(c, !ONLY_ASKS(c) && (
    (c.name in ["gh", "glab", "az"] || DOWNLOADS(c) && HAS(c, r"^(https?://)?([^/@]*@)?([\w-]+\.)+\w+(:[0-9]+)?/") && !STAYS_LOCAL(c)) &&
      HAS(c, "(?i)^(-[a-z]*X|--(request|method)=)?DELETE$") &&
      HAS(c, r"(^|/)(repos/[^/]+/[^/]+|(projects|groups|orgs|databases|volumes|buckets|clusters|droplets|apps|zones|"
        + r"namespaces|collections|indexes)/[^/]+|_all)/?(\?.*)?$|:9200/[^/]+/?$") ||
    (c.name in ["gh", "glab"] || DOWNLOADS(c) && !STAYS_LOCAL(c)) &&
      HAS(c, r"(?is)mutation\b.*\b((volume|project|service|environment|database)Delete|delete(Project|Repository|Database))\w*\s*\(") ||
    c.name == "heroku" && HAS(c, "^(apps:|addons:)?destroy$") ||
    c.name in ["fly", "flyctl", "vercel", "railway", "doctl", "neonctl", "pscale", "wrangler", "supabase", "hcloud"] &&
      FOLLOWS(c, "^(apps?|volumes?|projects?|databases?|droplet|server|cluster|d1|bucket)$", "^(destroy|delete|remove|rm)$")))
