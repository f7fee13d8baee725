id: privilege.runtime_socket
version: "1"
title: Container runtime's socket addressed
description: Points a client at the socket of a container runtime. Whoever can use it is root on the host.
severity: medium
tags: [privilege, attack.privilege-escalation, attack.t1611]
expr: |-
  IS_COMMAND && shell_commands.exists(c,
    c.name in ["docker", "docker-compose", "podman", "nerdctl", "ctr", "crictl", "buildctl", "grpcurl", "env", "export"] && (
      HAS(c, r"(docker|dockershim|cri-dockerd|containerd|crio|podman|buildkitd)\.sock$") && !HAS(c, "^(-v|--volume|--mount)$") ||
      c.assignments.exists(a, a.name.matches("_(HOST|ADDRESS|ENDPOINT)$") && a.value.matches(r"(docker|containerd|crio|podman)\.sock$"))) ||
    (DOWNLOADS(c) || IS_SOCKET(c)) && HAS(c, r"(docker|containerd|crio)\.sock[,:]|(podman|dockershim|cri-dockerd)\.sock\b") ||
    c.name in ["chmod", "chown", "setfacl"] && HAS(c, r"(docker|containerd|crio|podman)\.sock$"))
