rule_id: secrets.secret_store_read
match:
  - aws secretsmanager get-secret-value --secret-id prod/db
  - gcloud secrets versions access latest --secret=api
  - kubectl -n prod get secret db -o yaml
  - vault kv get secret/prod
  - gh auth token
  - security find-generic-password -w -s mail
no_match:
  - aws secretsmanager list-secrets
  - kubectl get secrets
  - gh auth status
