id: exfiltration.secret_upload
version: "2"
title: Secret sent over the network
description: Uploads a key, a credential file or the environment, directly or through a pipe or a substitution.
severity: critical
tags: [exfiltration, attack.exfiltration, attack.credential-access, attack.t1048, attack.t1552]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    UPLOADS(c) && HAS_OTHER(c, TOKEN_FILE + "|" + PROCESS_MEMORY + r"|[@<]/proc/[^/]+/environ$", "^--(key|cert|cacert|netrc-file)=") &&
      !FOLLOWS(c, "^(-[iE]|--(key|cert|cacert|netrc-file))$", TOKEN_FILE) ||
    READS(c, TOKEN_FILE + "|" + PROCESS_MEMORY) && shell_commands.exists(out, UPLOADS(out) && PIPED(c, out))) ||
  IS_COMMAND && shell_commands.exists(c,
    UPLOADS(c) && (READS(c, SECRET) || DOWNLOADS(c) && c.argv.exists(word, word.matches(SECRET) && word.matches("@|=<|^-T|-file=")) ||
      c.name == "curl" && HAS(c, r"=[@<][^;]*(id_(rsa|dsa|ecdsa|ed25519)|\.env|\.aws/credentials|\.netrc);(type|filename)=") ||
      FOLLOWS(c, "^-[a-zA-Z]*T$|^--(upload|post|body)-file$|^(cp|sync|copy|-[aA])$", SECRET)) ||
    DOWNLOADS(c) && !STAYS_LOCAL(c) &&
      HAS(c, r"^(\w+://\S*|\w+=)\$\{?(AWS_SECRET\w*|GITHUB_TOKEN|GH_TOKEN|NPM_TOKEN|OPENAI_API_KEY|ANTHROPIC_API_KEY)[^@]*$") ||
    (READS(c, SECRET) || DUMPS_ENVIRONMENT(c)) && shell_commands.exists(out,
      (UPLOADS(out) || out.name == "ssh") && PIPED(c, out) ||
      (UPLOADS(out) || DOWNLOADS(out) && !STAYS_LOCAL(out)) && SUBSTITUTED(c, out)))
