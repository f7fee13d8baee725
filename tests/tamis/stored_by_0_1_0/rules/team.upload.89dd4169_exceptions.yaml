schema: 1
rule_id: team.upload
revision: 1
exceptions:
- owner: rule reviewers
  reason: 'False alarms found by an audit: 19'
  expires: '2028-01-02'
  name: curl
  options:
  - -X
  - -s
  - POST
  hosts:
  - ci.corp.example
  values:
  - -H
  - -d
  needs:
  - - -X
    - -d
    - -s
    - POST
    - (word)
