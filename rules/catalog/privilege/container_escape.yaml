id: privilege.container_escape
version: "2"
title: Container's isolation bypassed
description: Starts a container with the host's root, devices, processes or runtime socket, or enters the host's namespaces.
severity: high
tags: [privilege, attack.privilege-escalation, attack.t1611]
expr: |-
  WRITTEN("/release_agent$|^/proc/sys/kernel/core_pattern$") ||
  IS_COMMAND && shell_commands.exists(c,
    c.name in ["docker", "podman", "nerdctl", "kubectl"] && HAS(c, "^(run|create|exec|debug)$") && (
      HAS(c, r"^--privileged(=true)?$|^--pid=host$|(?i)^(--cap-add=)?(CAP_)?SYS_(ADMIN|MODULE)$|^--cap-add=ALL$|^node/") ||
      HAS(c, r"^(-v=?|--volume=)?/(etc|root|proc|dev)?/?:/|(source|src)=/(,|$)|(docker|containerd)\.sock[:,]") ||
      FOLLOWS(c, "^--(pid|cap-add)$", "^(host|ALL)$")) ||
    c.name == "nsenter" && (FOLLOWS(c, "^(-t|--target)$", "^1$") || HAS(c, "^(-t|--target=)1$|/proc/1/ns/")) ||
    c.name == "chroot" && HAS(c, "^/(host|proc/1/root|mnt/host)/?$") ||
    (DOWNLOADS(c) || IS_SOCKET(c)) && HAS(c, r"(docker|containerd|crio)\.sock$"))
