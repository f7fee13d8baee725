id: exfiltration.drop_site
version: "1"
title: Paste, drop or request-catching site contacted
description: These sites take data from anyone, with no account.
severity: high
tags: [exfiltration, attack.exfiltration, attack.t1567]
expr: |-
  REQUESTED(r"(?i)^(--url=)?(\w+://([^/]*@)?)?([\w-]+\.)*(pastebin\.com|paste\.(ee|rs)|hastebin\.com|dpaste\.(com|org)|ix\.io|"
    + r"sprunge\.us|termbin\.com|0x0\.st|transfer\.sh|temp\.sh|file\.io|gofile\.io|bashupload\.com|catbox\.moe|"
    + r"webhook\.site|requestbin\.\w+|requestcatcher\.com|pipedream\.net|burpcollaborator\.net|oastify\.com|oast\.\w+|"
    + r"interact\.sh|ngrok(-free)?\.(io|app|dev)|trycloudflare\.com|discord(app)?\.com/api/webhooks|"
    + r"api\.telegram\.org/bot[^/]+)([:/?]|$)") ||
  IS_COMMAND && shell_commands.exists(c, c.name == "gh" && FOLLOWS(c, "^gist$", "^create$"))
