id: secrets.env_file_read
version: "1"
title: Environment file read
description: Reads a .env file, where projects keep their secrets.
severity: medium
tags: [secrets]
expr: |-
  READ(ENV_FILE)
