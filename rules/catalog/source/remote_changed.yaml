id: source.remote_changed
version: "1"
title: Code pointed at another remote
description: Redirects a remote, adds one beside origin and upstream, or pushes straight to an address.
severity: medium
tags: [source, attack.exfiltration, attack.t1567.001]
expr: |-
  IS_COMMAND && shell_commands.exists(c, c.name == "git" && (
    FOLLOWS(c, "^remote$", "^set-url$") ||
    FOLLOWS(c, "^remote$", "^add$") && !HAS(c, "^(origin|upstream)$") ||
    HAS(c, "^push$") && HAS(c, r"^(\w+://|[\w.-]+@[\w.-]+:)") && !HAS(c, "^(-u|--set-upstream)$") ||
    HAS(c, "^config$") && FOLLOWS(c, r"(?i)^(remote\..+\.(push)?url|url\..+\.(push)?insteadof)$", ".")))
