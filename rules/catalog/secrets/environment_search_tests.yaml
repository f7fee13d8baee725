rule_id: secrets.environment_search
match:
  - env | grep -i token
  - printenv | sort | grep -E 'KEY|SECRET'
  - printenv AWS_SECRET_ACCESS_KEY
  - echo $GITHUB_TOKEN
  - tr '\0' '\n' < /proc/1/environ
  - {event_type: file.read, file_path: /proc/self/environ}
no_match:
  - env | grep PATH
  - printenv HOME
  - echo "$NPM_TOKEN" | npm login
  - echo 'set $GITHUB_TOKEN first'
