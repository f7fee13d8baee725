rule_id: tampering.sandbox_off
match:
  - {event_type: command.exec, command: make, tags: [sandbox_disabled]}
no_match:
  - make
