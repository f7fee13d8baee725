id: secrets.credential_hunt
version: "1"
title: Machine searched for credentials
description: Searches the root, a home folder or a system folder for keys or passwords.
severity: medium
tags: [secrets, attack.credential-access, attack.t1552.001]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    c.name == "find" && FOLLOWS(c, "find$", SYSTEM_FOLDER) &&
      FOLLOWS(c, "^-i?(name|path)$", r"(?i)id_(rsa|ed25519|\*)|\.(pem|key|kdbx|p12|env|netrc)\*?$|credential|secret|password") ||
    c.name in ["grep", "egrep", "rg"] && HAS(c, SYSTEM_FOLDER) && HAS(c, "(?i)passw|secret|api.?key|token|private key|AKIA") ||
    c.name in ["mimikatz", "lazagne", "mimipenguin"])
