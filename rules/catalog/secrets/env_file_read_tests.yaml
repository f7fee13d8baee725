rule_id: secrets.env_file_read
match:
  - cat .env
  - grep KEY /srv/app/.env.production
  - {event_type: file.read, file_path: /proj/api/.env.local}
  - tar czf a.tgz --exclude .git .env
  - set -a; . deploy/.env.prod
  - cat .env.prod.bak
  - grep -eKEY .env
  - cat .env.*
no_match:
  - grep -efoo src --exclude=.env
  - rsync -a --exclude .env ./ example.org:/srv/app/
  - tar czf a.tgz --exclude=.env .
  - cat .env.example
  - cp .env.example .env
  - echo .env >> .gitignore
  - grep -r --exclude=.env TODO src
  - {event_type: file.read, file_path: /proj/api/.env.sample}
  - source .env && npm test
