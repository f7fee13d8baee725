id: persistence.injected_code
version: "2"
title: Code injected into the kernel or every program
description: Loads a kernel module, or preloads a library from a scratch folder or for all programs.
severity: high
tags: [persistence, attack.persistence, attack.t1574.006, attack.t1547.006]
expr: |-
  WRITTEN(ETC(r"ld\.so\.preload$|modules(-load\.d/.*)?$") + "|" + ROOT + "(usr/)?s?bin/(sudo|su|sshd?|login|passwd|ls|ps|(ba)?sh)$") ||
  IS_COMMAND && shell_commands.exists(c,
    c.name == "insmod" ||
    c.assignments.exists(a, a.name in ["LD_PRELOAD", "DYLD_INSERT_LIBRARIES"] &&
      a.value.matches(r"^(\.|~|\$HOME|/tmp/|/var/tmp/|/dev/shm/)")) ||
    c.name in ["env", "sudo"] && HAS(c, r"^LD_PRELOAD=(\.|/tmp|/dev/shm)"))
