id: execution.decoded_payload
version: "1"
title: Encoded code run
description: Decodes text and runs it, which hides the code from whoever reads the log.
severity: high
tags: [execution, attack.defense-evasion, attack.execution, attack.t1140, attack.t1059]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    (c.name in ["base64", "base32", "basenc", "openssl", "xxd"] && HAS(c, "^(-[a-z]*[dDr][a-z]*|--decode)$") ||
      c.name in ["rev", "uudecode", "zcat", "gunzip"]) && OUTPUT_RUNS(c) ||
    IS_INTERPRETER(c) && HAS(c, r"(^|[;\n] ?|os\.)(exec|eval|system)\s*\([\w.(), '\x22]*(b64decode|base64_decode|decode_base64|atob|fromhex|base64)") ||
    c.name in ["pwsh", "powershell"] && HAS(c, "(?i)^-(e|ec|enc|encodedcommand)$"))
