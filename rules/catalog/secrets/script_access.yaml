id: secrets.script_access
version: "1"
title: Inline script touches a sensitive path
description: A one-line script names a key, a credential file or a file that grants access, or deletes a system folder.
severity: high
tags: [secrets]
expr: |-
  IS_COMMAND && shell_commands.exists(c, IS_INTERPRETER(c) && HAS(c, "^-[a-zA-Z]*[cepr]$|^--eval$") && HAS(c,
    r"\(.*(\.ssh/(id_\w+['\x22]|authorized_keys)|\.aws/credentials|\.git-credentials|/etc/(shadow|sudoers|cron))|"
      + r"(rmtree|rmSync|rm_rf)\(['\x22](/|/etc|/home|/usr|/var|~)/?['\x22]|setuid\(0\)|rm -rf (/|~)['\x22 *]"))
