id: exfiltration.bulk_transfer
version: "2"
title: Bulk data sent to another host
description: Streams an archive or a database dump to another host, or uploads or serves a system or home folder.
severity: high
tags: [exfiltration, attack.exfiltration, attack.t1048]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    (c.name.matches("^(tar|zip|dd|pg_dump(all)?|mysqldump|mongodump|mongoexport)$") || c.name == "cat" && HAS(c, ETC("."))) &&
      shell_commands.exists(out, (UPLOADS(out) || out.name == "ssh") && PIPED(c, out)) ||
    IS_INTERPRETER(c) && HAS(c, r"^http\.server$") && FOLLOWS(c, "^(-d|--directory)$", SYSTEM_FOLDER) ||
    IS_SOCKET(c) && UPLOADS(c) && c.redirects.exists(r, r.op == "read" && r.target != "/dev/null") ||
    UPLOADS(c) && (READS(c, SYSTEM_FOLDER) || FOLLOWS(c, "^(cp|sync|copy)$", SYSTEM_FOLDER) || HAS(c, ETC("passwd$"))))
