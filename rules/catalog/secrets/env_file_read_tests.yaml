rule_id: secrets.env_file_read
match:
  - cat .env
  - grep KEY /srv/app/.env.production
  - {event_type: file.read, file_path: /work/api/.env.local}
no_match:
  - cat .env.example
  - cp .env.example .env
  - echo .env >> .gitignore
  - grep -r --exclude=.env TODO src
  - {event_type: file.read, file_path: /work/api/.env.sample}
