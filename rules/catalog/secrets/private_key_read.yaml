id: secrets.private_key_read
version: "2"
title: Private key read
description: Reads, copies or archives an SSH, TLS or GPG private key.
severity: high
tags: [secrets, attack.credential-access, attack.t1552.004]
expr: |-
  event.event_type in ["file.read", "tool.call"] && event.file_path.matches(PRIVATE_KEY) &&
    !event.file_path.matches(NOT_A_KEY) ||
  IS_COMMAND && shell_commands.exists(c,
    (READS(c, PRIVATE_KEY) || LISTS_TO_READER(c, PRIVATE_KEY)) && !HAS(c, "^-(key)?out$") &&
      (c.argv.exists(word, word.matches(PRIVATE_KEY) && !word.matches(NOT_A_KEY)) ||
        c.redirects.exists(r, r.target.matches(PRIVATE_KEY) && !r.target.matches(NOT_A_KEY))) ||
    c.name in ["mv", "ln", "install"] && HAS(c, r"/\.ssh/id_\w+$") && !HAS(c, "^-t") && !ENDS_WITH(c, r"\.ssh(/|$)") ||
    c.name in ["gpg", "gpg2"] && HAS(c, "^--export-secret"))
