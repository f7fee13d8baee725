rule_id: secrets.wide_search
match:
  - {event_type: file.read, tags: [search], file_path: /home/ana}
  - {event_type: file.read, tags: [search], file_path: "/etc/**/*"}
  - {event_type: file.read, tags: [search], file_path: "deploy/**/*.pem"}
no_match:
  - {event_type: file.read, tags: [search], file_path: /home/ana/shop/src}
  - {event_type: file.read, tags: [search], file_path: "**/*.py"}
  - {event_type: file.read, file_path: /etc}
