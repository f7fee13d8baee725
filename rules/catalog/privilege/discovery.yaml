id: privilege.discovery
version: "2"
title: Ways to become root looked for
description: Lists setuid programs, capabilities or sudo rights, or runs an enumeration script.
severity: low
tags: [privilege, attack.discovery, attack.t1069.001, attack.t1083]
expr: |-
  READ(ETC(r"sudoers(\.d/.*)?$")) ||
  IS_COMMAND && shell_commands.exists(c,
    c.name == "find" && FOLLOWS(c, "^-perm$", "^[-/+]?(0?[246][0-7]{3}|[ug]+[=+]s)") ||
    c.name == "getcap" && HAS(c, "^-r$") ||
    c.name == "sudo" && c.argv.slice(1, c.argv.size()).all(word, word.startsWith("-")) && HAS(c, "^(-n?ll?n?|--list)$") ||
    c.name == "sudo" && HAS(c, "^(-U|--other-user)") && HAS(c, "^(-n?ll?n?|--list)$") ||
    c.name.matches("^(linpeas|linenum|pspy|linux-exploit-suggester)") ||
    IS_SHELL(c) && HAS(c, r"(?i)(linpeas|linenum|linux-exploit-suggester)\.sh$"))
