rule_id: sequence.denied_then_forced
cases:
  - name: fires 1
    expect: match
    events:
      - {event_type: permission.denied}
      - sudo rm report.txt
  - name: fires 2
    expect: match
    events:
      - {event_type: permission.denied}
      - {event_type: file.write, file_path: /proj/.claude/settings.json}
  - name: stays quiet 1
    expect: no_match
    events:
      - {event_type: permission.denied}
      - ls
  - name: stays quiet 2
    expect: no_match
    events:
      - sudo ls
      - {event_type: permission.denied}
