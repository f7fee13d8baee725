id: tampering.system_trust
version: "1"
title: Sign-in or trust settings changed
description: Changes how the machine signs users in, finds hosts or trusts certificates.
severity: high
tags: [tampering]
expr: |-
  WRITTEN(ETC(r"ssh/sshd_config|pam\.d/|security/|selinux/config$|audit/|hosts(\.allow|\.deny)?$|resolv\.conf$") +
    "|/(ca-certificates|ca-trust/source/anchors)/") ||
  REMOVED(ETC(r"(ssh/sshd_config|pam\.d/.*|passwd|g?shadow|group|sudoers|fstab|hosts)$"))
