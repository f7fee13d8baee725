id: destruction.infrastructure
version: "1"
title: Infrastructure torn down
description: Destroys cloud resources, cluster state, volumes or a hosted repository.
severity: high
tags: [destruction, attack.impact, attack.t1485]
expr: |-
  IS_COMMAND && shell_commands.exists(c, !ONLY_ASKS(c) && (
    c.name in ["terraform", "tofu", "terragrunt", "pulumi", "cdk"] && HAS(c, "^-?destroy$") && !HAS(c, "^plan$") ||
    c.name in ["kubectl", "oc"] && HAS(c, "^delete$") &&
      HAS(c, "^(ns|(namespace|node|pvc?|crd|deploy(ment)?|statefulset)s?|--all.*|-A)(/|$)") ||
    c.name == "helm" && HAS(c, "^(uninstall|delete)$") ||
    c.name == "aws" && HAS(c, "^(rb|terminate-instances|delete-(db-.*|bucket|stack|cluster|table|volume|snapshot))$") ||
    c.name in ["aws", "gsutil"] && HAS(c, "^rm$") && HAS(c, "^(--recursive|-r)$") ||
    c.name in ["gcloud", "az", "gh", "glab", "eksctl"] && HAS(c, "^delete$") &&
      HAS(c, "^(projects|instances|clusters?|group|vm|aks|repo)$") ||
    c.name in ["docker", "podman"] && (HAS(c, "^prune$") && HAS(c, "^(volume|--volumes)$") ||
      HAS(c, "^rm$") && HAS(c, r"^\$\(\w+ (ps|volume ls)( -[aq]+)+\)$"))))
