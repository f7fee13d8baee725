id: secrets.token_file_read
version: "1"
title: Token file read
description: Reads a workload's identity token, a mounted secret, a tool's sign-in, or the credential file that a variable names.
severity: high
tags: [secrets, attack.credential-access, attack.t1528, attack.t1552.001]
expr: |-
  READ(TOKEN_FILE)
