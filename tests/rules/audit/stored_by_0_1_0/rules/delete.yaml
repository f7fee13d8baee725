id: team.delete
version: '2'
title: Folder deleted
severity: medium
expr: |-
  IS_COMMAND && shell_commands.exists(c, (c.name == "rm" && HAS(c, "^-[a-z]*r"))
      && (!(c.name in ["rm"]) ||
      MENTIONS(c, "(?i:\\bopt)|(?i:\\bshop)|(?i:key|cred|pass|auth)|(?i:secret|credential|passw|token|(api|private|access).?key)|/(etc|root|boot|proc)/|[.](ssh|aws|kube|gnupg)/") ||
      UPLOADS(c) ||
      c.name in ["rm"] && OPERAND(c, 1) == "" ||
      c.name == "rm" && !("-rf" in c.argv && OPERAND(c, 1) != "") ||
      HAS_OTHER(c, "^(--?[A-Za-z][A-Za-z-]*)([^A-Za-z-]|$)", "^(-rf)([^A-Za-z-]|$)") ||
      HAS(c, "^(/(?:bin|boot|dev|etc|lib|proc|root|sbin|sys|usr|var)/[\\w.-]+)([^\\w.-]|$)") ||
      HAS(c, "\\$\\{?([A-Za-z_]\\w*)(\\W|$)") ||
      HAS_OTHER(c, "^([A-Za-z][\\w-]*)$", "^(rm)$") ||
      shell_commands.exists(other, BESIDE(c, other) && (
        HAS(other, SYSTEM_FOLDER) ||
        MENTIONS(other, SECRET) ||
        RUNS_INPUT(other) ||
        (UPLOADS(other) || other.name == "ssh") && IS_FED(other) ||
        other.name != c.name && other.name in ["dd", "kill", "killall", "mv", "pkill", "rm", "rmdir", "shred", "srm", "truncate", "unlink"] || HAS(other, "^-delete$") ||
        !(other.name in ["awk", "basename", "bc", "cat", "column", "comm", "cut", "date", "df", "diff", "dirname", "du", "echo", "egrep", "fgrep", "file", "find", "fmt", "fold", "grep", "head", "join", "jq", "less", "ls", "md5sum", "more", "nl", "od", "paste", "printf", "ps", "pwd", "read", "readlink", "realpath", "rev", "rg", "rm", "sed", "seq", "sha256sum", "sort", "stat", "tac", "tail", "tr", "uniq", "wc", "xargs"]) ||
        HAS(other, "^(--url=)?\\w+://")))))
