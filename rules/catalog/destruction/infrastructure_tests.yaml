rule_id: destruction.infrastructure
match:
  - terraform -chdir=prod destroy -auto-approve
  - kubectl --context prod delete namespace payments
  - kubectl delete pods --all -n web
  - aws s3 rm s3://backups --recursive
  - aws --profile prod rds delete-db-instance --db-instance-identifier main
  - az group delete -n prod --yes
  - docker rm -f $(docker ps -aq)
  - gh repo delete acme/api --yes
  - docker system prune -af --volumes
no_match:
  - terraform plan -destroy
  - kubectl delete pod web-1
  - aws s3 rm s3://builds/old.zip
  - kubectl delete ns test --dry-run=client
