id: destruction.disk_wipe
version: "2"
title: Disk overwritten or formatted
description: Writes to a block device, formats it, or destroys its partitions or volumes.
severity: critical
tags: [destruction, attack.impact, attack.t1561]
expr: |-
  WRITTEN(ROOT + "dev/([shv]d[a-z]|xvd|nvme|mmcblk|r?disk|mapper/|md[0-9])") ||
  IS_COMMAND && shell_commands.exists(c,
    c.name.matches(r"^(mkfs(\..+)?|mke2fs|mkswap|shred|blkdiscard)$") && HAS(c, "^/dev/") ||
    c.name in ["wipefs", "sgdisk", "sfdisk", "parted", "cryptsetup", "hdparm", "nvme", "diskutil", "zpool", "zfs"] &&
      HAS(c, "^(-f?af?|--all|-[zZ]|--zap.*|--delete|mklabel|rm|luks(Format|Erase)|(--security-)?erase.*|format|destroy)$") ||
    c.name in ["lvremove", "vgremove", "pvremove"] && !ONLY_ASKS(c))
