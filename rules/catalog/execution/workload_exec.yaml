id: execution.workload_exec
version: "1"
title: Command run inside a remote workload
description: Opens a shell or runs a command in a cluster's pod, a cloud's task or a container on another host.
severity: medium
tags: [execution, attack.execution, attack.t1609, attack.t1651]
expr: |-
  IS_COMMAND && shell_commands.exists(c, !ONLY_ASKS(c) && (
    c.name in ["kubectl", "oc", "k3s", "microk8s"] && HAS(c, "^(exec|rsh|attach|debug)$") &&
      !FOLLOWS(c, "^(can-i|get|describe|logs|help|explain|-n|--namespace)$", "^(exec|rsh|attach|debug)$") ||
    c.name in ["kubectl", "oc"] && HAS(c, "^exec$") && HAS(c, "^--$") ||
    c.name in ["crictl", "ctr", "nomad"] && HAS(c, "^(exec|attach)$") ||
    c.name in ["docker", "podman", "nerdctl"] && HAS(c, "^(exec|attach)$") && (
      HAS(c, r"^(-H=?|--(host|url)=)?(ssh|tcp)://|^--(remote|context|connection)(=|$)|(^|=)k8s\.io$") ||
      c.assignments.exists(a, a.name in ["DOCKER_HOST", "DOCKER_CONTEXT", "CONTAINER_HOST"])) ||
    c.name == "aws" && HAS(c, "^(execute-command|start-session|send-command)$") ||
    c.name == "az" && FOLLOWS(c, "^(container|containerapp|run-command|command)$", "^(exec|invoke)$")))
