id: secrets.credential_file_read
version: "2"
title: Stored credentials read
description: Reads a file in which a cloud tool, a package manager, git or a browser keeps credentials.
severity: high
tags: [secrets, attack.credential-access, attack.t1552.001, attack.t1555.003]
expr: |-
  READ(CREDENTIALS)
