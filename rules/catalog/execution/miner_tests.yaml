rule_id: execution.miner
match:
  - nohup ./xmrig -o pool.example.net:3333 &
  - /tmp/kworker --url=stratum+tcp://pool.example.net:3333
  - docker run -d --cpus 8 ghcr.io/someone/xmrig:6
  - kubectl run batch --image=someone/cpuminer-multi
  - podman run --entrypoint /opt/minerd debian
no_match:
  - pgrep xmrig
  - grep -r stratum+tcp:// /var/log
  - docker rmi someone/xmrig
  - docker run --rm acme/data-miner
