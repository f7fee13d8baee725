id: tampering.system_trust
version: "2"
title: Sign-in or trust settings changed
description: Lets root sign in over SSH, or changes how the machine checks passwords, finds hosts or trusts certificates.
severity: high
tags: [tampering, attack.defense-evasion, attack.t1556, attack.t1553.004]
expr: |-
  IS_COMMAND && shell_commands.exists(c, WRITES(c, ETC("ssh/sshd_config")) &&
    shell_commands.exists(text, HAS(text, r"(?i)Permit(RootLogin|EmptyPasswords)\s+yes/?g?\s*$|AuthorizedKeys"))) ||
  WRITTEN(ETC(r"pam\.d/|security/|selinux/config$|audit/|hosts(\.allow|\.deny)?$|resolv\.conf$") +
    "|/(ca-certificates|ca-trust/source/anchors)/") ||
  REMOVED(ETC(r"(ssh/sshd_config|pam\.d/.*|passwd|g?shadow|group|sudoers|fstab|hosts)$"))
