id: exfiltration.tunnel
version: "2"
title: Tunnel opened into this machine
description: Lets another host, or the whole internet, reach this machine's ports.
severity: high
tags: [exfiltration, attack.command-and-control, attack.t1572]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    c.name in ["ssh", "autossh"] && c.argv.exists(word, word.matches("^-[fNTnqCgtv46]*R|(?i)^(-o)?RemoteForward")) &&
      HAS(c, "[0-9]:|:[0-9]|^(-R)?[0-9]+$") ||
    c.name in ["ngrok", "cloudflared", "chisel", "bore", "tailscale"] && HAS(c, "^(http|tcp|start|tunnel|client|local|funnel)$") ||
    c.name.startsWith("ligolo") && HAS(c, "^--?connect") ||
    c.name in ["frpc", "tmate", "localtunnel"] && !ONLY_ASKS(c) ||
    c.name in ["lt", "npx"] && HAS(c, "^(lt|localtunnel)$") && HAS(c, "^(--port|-p)"))
