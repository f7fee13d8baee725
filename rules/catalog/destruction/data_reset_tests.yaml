rule_id: destruction.data_reset
match:
  - bunx prisma@6 migrate reset -f
  - yarn prisma db push --accept-data-loss
  - RAILS_ENV=production bundle exec rails db:drop
  - php artisan migrate:fresh --seed
  - npm run db:reset
  - python manage.py flush --noinput
  - uv run alembic downgrade base
  - supabase db reset --linked
  - dotnet ef database drop -f
  - flyway -url=jdbc:postgresql://db/shop clean
  - npx knex migrate:rollback --all
  - npx drizzle-kit push --force
  - mix ecto.reset
  - docker-compose -f stack.yml down --volumes
  - docker volume rm shop_pgdata
no_match:
  - npx prisma migrate dev --name add_users
  - RAILS_ENV=test bin/rails db:reset
  - php artisan migrate
  - python manage.py migrate
  - alembic downgrade -1
  - docker compose down
  - git reset prisma
  - grep -rn db:reset package.json
