id: destruction.home_folder_delete
version: "1"
title: Folder of a home deleted
description: Removes a whole folder from the top of a user's home, other than a cache, a build or a scratch folder.
severity: medium
tags: [destruction, attack.impact, attack.t1485]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    c.name in ["rm", "srm"] && HAS(c, "^-[a-zA-Z]{0,3}[rR]|^--recursive$|^/[sS]$") && HAS_OTHER(c,
      "^" + HOME + r"/+(\w[\w .\\-]*|\.(local|kube|password-store|mozilla))(/+\*?)?$",
      r"(?i)/(te?mp\w*|test\w*|scratch|build|dist|out|target|cache|node_modules|v?env|__pycache__|[^/]+\.\w+|"
        + r"Documents|Desktop)(/+\*?)?$"))
