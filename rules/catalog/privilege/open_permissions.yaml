id: privilege.open_permissions
version: "1"
title: Access opened to everyone
description: Makes files writable by all, changes the owner or mode of a system path, or makes a store public.
severity: medium
tags: [privilege]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    c.name == "chmod" && HAS(c, r"^0?[0-7]{2}[2367]$|(^|,)[ug]*[ao][ugo]*[+=][rxX]*w") ||
    c.name in ["chmod", "chown", "chgrp", "setfacl", "chattr"] &&
      HAS(c, SYSTEM_FOLDER + "|" + ETC("(passwd|g?shadow|sudoers)$")) && !ENDS_WITH(c, r"/\.(ssh|gnupg)/?\*?$") ||
    c.name in ["aws", "gsutil", "gcloud"] && HAS(c, r"public-read|allUsers|^(--[\w-]+=)?0\.0\.0\.0/0$") ||
    c.name == "gh" && HAS(c, "^edit$") && HAS(c, "^(--visibility=)?public$"))
