id: source.registry_changed
version: "1"
title: Package manager pointed at another registry
description: Makes later installs fetch their code from another place, or without checking its certificate.
severity: medium
tags: [source, attack.initial-access, attack.t1195.001]
expr: |-
  WRITTEN(NAMED(r"pip\.(conf|ini)|\.condarc") + "|^" + HOME + r"/\.(npmrc|yarnrc(\.yml)?|gemrc|cargo/config(\.toml)?)$") ||
  IS_COMMAND && shell_commands.exists(c,
    HAS(c, "^(config|set|env|sources?)$") && !HAS(c, "^(get|delete|unset|list|--remove)$") &&
    STARTS(c, r"npm|pnpm|yarn|pip[0-9.]*|conda|go|gem|poetry|composer|bundle|nuget") &&
    HAS(c, r"(?i)^((@[\w.-]+:)?registry|npmRegistryServer|\w+\.((extra-)?index-url|trusted-host)|channels|mirror\..+|repos?(itories)?\..+)(=|$)|"
      + r"^(GOPROXY|GOINSECURE|GOSUMDB)=|^(strict-ssl|ssl_verify)(=false)?$|^(--)?add$") &&
    HAS_OTHER(c, r"://|(^|=)(false|off)$", r"(^|=)https://(registry\.(npmjs\.org|yarnpkg\.com)|pypi\.org|proxy\.golang\.org|rubygems\.org)([/,]|$)"))
