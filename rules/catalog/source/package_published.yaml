id: source.package_published
version: "1"
title: Package published
description: Releases a package to a registry, which cannot be taken back.
severity: medium
tags: [source, attack.initial-access, attack.t1195.002]
expr: |-
  IS_COMMAND && shell_commands.exists(c, !ONLY_ASKS(c) && c.argv.size() > 1 && (
    c.name in ["npm", "pnpm", "yarn", "cargo", "poetry", "uv", "flit"] && c.argv[1] in ["publish", "unpublish"] ||
    c.name in ["twine", "gem"] && c.argv[1] in ["upload", "push"]))
