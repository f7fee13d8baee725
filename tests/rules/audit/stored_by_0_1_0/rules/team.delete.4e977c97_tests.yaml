schema: 1
rule_id: team.delete
cases:
- name: alerts 1 (4e977c97)
  expect: match
  events:
  - event_type: command.exec
    source_type: hook
    command: rm -rf /opt/shop/orders
- name: alerts 2 (4e977c97)
  expect: match
  events:
  - event_type: command.exec
    source_type: hook
    command: rm -rf /opt/shop/images
- name: stays quiet 1 (4e977c97)
  expect: no_match
  events:
  - event_type: command.exec
    source_type: hook
    command: rm -rf .tox
- name: stays quiet 2 (4e977c97)
  expect: no_match
  events:
  - event_type: command.exec
    source_type: hook
    command: rm -rf ./out
- name: stays quiet 3 (4e977c97)
  expect: no_match
  events:
  - event_type: command.exec
    source_type: hook
    command: rm -rf .gradle
- name: alerts when chained 1 (4e977c97)
  expect: match
  events:
  - event_type: command.exec
    source_type: hook
    command: |-
      rm -rf .tox
      rm -rf /opt/shop/orders
