rule_id: execution.miner
match:
  - nohup ./xmrig -o pool.example.net:3333 &
  - /tmp/kworker --url=stratum+tcp://pool.example.net:3333
no_match:
  - pgrep xmrig
  - grep -r stratum+tcp:// /var/log
