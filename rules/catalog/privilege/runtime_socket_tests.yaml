rule_id: privilege.runtime_socket
match:
  - docker --host unix:///host/run/docker.sock images
  - nerdctl -a /run/k3s/containerd/containerd.sock ps
  - CONTAINER_HOST=unix:///run/podman/podman.sock podman images
  - curl --unix-socket /run/podman/podman.sock http://d/v4/libpod/info
  - sudo chmod 666 /var/run/docker.sock
no_match:
  - docker images
  - ls -l /var/run/docker.sock
