id: execution.reverse_shell
version: "2"
title: Shell connected to the network
description: Gives another host a shell on this one.
severity: critical
tags: [execution, attack.execution, attack.t1059.004]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    (IS_SHELL(c) || c.name == "exec") && c.redirects.exists(r, r.target.matches("^/dev/(tcp|udp)/") &&
      !r.target.matches(r"^/dev/.../(localhost|127\.0\.0\.1)/")) ||
    IS_SOCKET(c) && HAS(c, "^-[lnvuk]*[ec]($|/)|^--(sh-)?exec|(?i)^(exec|system):") ||
    (IS_SOCKET(c) || c.name == "openssl" && HAS(c, "^s_client$")) &&
      shell_commands.exists(sh, RUNS_INPUT(sh) && (PIPED(c, sh) || PIPED(sh, c))) ||
    IS_INTERPRETER(c) && RUNS_INPUT(c) && FED(c, r"(?s)socket.*(dup2|pty\.spawn)") ||
    c.name.startsWith("python") && HAS(c, r"(?s)socket.*\.connect\(.*(dup2|pty\.spawn|['\x22](/bin/)?(ba)?sh['\x22])") ||
    (IS_INTERPRETER(c) || c.name.endsWith("awk")) &&
      !(c.name.startsWith("python") && c.argv.exists(word, word.size() > 1000)) &&
      HAS(c, r"(?is)(socket|fsockopen|net\.connect|/inet/tcp/|\bnet\b.*connect).*(dup2|pty\.spawn|\b(ba)?sh\b|popen|getline)|\bsh\b.*net\.Socket"))
