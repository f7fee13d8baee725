id: administration.key_file_read
version: "2"
title: Key file read outside its usual folder
description: Reads a file that is named like an SSH private key, wherever it is.
severity: low
tags: [administration, attack.credential-access, attack.t1552.004]
enabled: false
expr: |-
  READ(KEY_ANYWHERE)
