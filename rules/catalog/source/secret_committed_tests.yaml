rule_id: source.secret_committed
match:
  - git add --force config/.env.production
  - git -C shop add deploy/id_ed25519 README.md
  - {event_type: file.write, tags: [repository], file_path: infra/terraform.tfstate}
no_match:
  - git add .env.example .gitignore
  - git add -A -- . ':!api/.env'
  - git rm --cached .env
  - {event_type: file.write, file_path: /srv/shop/.env}
