id: secrets.secret_store_read
version: "1"
title: Secret fetched from a store
description: Asks a secret manager, a cluster, a keychain or a signed-in tool for a secret.
severity: medium
tags: [secrets, attack.credential-access, attack.t1555, attack.t1552.007]
expr: |-
  IS_COMMAND && shell_commands.exists(c, !ONLY_ASKS(c) && (
    c.name == "aws" && HAS(c, "^((batch-)?get-secret-value|--with-decryption|export-credentials|create-access-key)$") ||
    c.name == "gcloud" && (FOLLOWS(c, "^versions$", "^access$") || HAS(c, "^print-(access|identity)-token$")) ||
    c.name == "az" && (FOLLOWS(c, "^secret$", "^(show|download)$") || HAS(c, "^get-access-token$")) ||
    c.name in ["kubectl", "oc"] && HAS(c, "^get$") && HAS(c, "^secrets?(/|$)") && HAS(c, "^(-o|--output)") ||
    c.name == "kubectl" && HAS(c, "^view$") && HAS(c, "^--raw") ||
    c.name in ["vault", "op"] && HAS(c, "^(read|get)$") ||
    c.name == "gh" && HAS(c, "^auth$") && HAS(c, "^(token|--show-token|-t)$") ||
    c.name == "git" && FOLLOWS(c, "^credential", "^(fill|get)$") ||
    c.name == "security" && HAS(c, "^(dump-keychain|find-(generic|internet)-password)$")))
