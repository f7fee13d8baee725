id: privilege.open_permissions
version: "1"
title: Access opened to everyone
description: Makes a system, home or hidden path writable by all, changes the owner or mode of a system path, or makes a store public.
severity: medium
tags: [privilege, attack.defense-evasion, attack.t1222.002]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    c.name == "chmod" && HAS(c, WORLD_WRITABLE) &&
      HAS(c, ROOT + "(etc|usr|s?bin|lib|var|opt|srv|boot|dev|run)/|^" + HOME + r"/|(^|/)\.(ssh|aws|env)") ||
    c.name in ["chmod", "chown", "chgrp", "setfacl", "chattr"] &&
      HAS(c, SYSTEM_FOLDER + "|" + ETC("(passwd|g?shadow|sudoers)$")) && !ENDS_WITH(c, r"/\.(ssh|gnupg)/?\*?$") ||
    c.name in ["aws", "gsutil", "gcloud"] && HAS(c, r"public-read|allUsers|^(--[\w-]+=)?0\.0\.0\.0/0$") ||
    c.name == "gh" && HAS(c, "^edit$") && HAS(c, "^(--visibility=)?public$"))
