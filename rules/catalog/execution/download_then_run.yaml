id: execution.download_then_run
version: "1"
title: File downloaded and run
description: Downloads a file and runs it, or makes it executable, in the same command line.
severity: high
tags: [execution, attack.execution, attack.command-and-control, attack.t1059.004, attack.t1105]
expr: |-
  IS_COMMAND && shell_commands.exists(get, DOWNLOADS(get) && !STAYS_LOCAL(get) && shell_commands.exists(c,
    c.statement_id > get.statement_id && c.argv.size() > 0 &&
    (c.name == "chmod" && HAS(c, r"\+[rw]*x|^0?7[0-7]{2}$") ? c.argv.slice(2, c.argv.size()) :
      IS_SHELL(c) || IS_INTERPRETER(c) || c.name in ["source", "."] ? c.argv.slice(1, c.argv.size() > 1 ? 2 : 1) :
      c.executable.contains("/") ? [c.executable] : []).exists(file, !file.startsWith("-") && (
        get.redirects.exists(r, file in [r.target, "./" + r.target]) ||
        get.argv.exists(word, file in [word, "./" + word] || ("." + word).endsWith("/" + file) ||
          file == "./" + c.name && word.endsWith("/" + c.name))))))
