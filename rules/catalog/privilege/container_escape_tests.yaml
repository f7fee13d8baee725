rule_id: privilege.container_escape
match:
  - docker run --rm -it --privileged alpine
  - docker run -v /:/host alpine chroot /host
  - podman run --mount type=bind,source=/,target=/h alpine
  - nsenter -t 1 -m -u -n sh
  - curl --unix-socket /var/run/docker.sock http://x/containers/json
no_match:
  - docker run --rm -v "$PWD":/src node npm test
  - docker ps
