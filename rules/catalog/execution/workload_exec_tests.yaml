rule_id: execution.workload_exec
match:
  - kubectl --context live exec -it deploy/shop -- bash
  - oc rsh shop-1
  - crictl exec 3f2a cat /etc/hostname
  - docker -H tcp://10.0.0.8:2375 exec db psql
  - DOCKER_HOST=ssh://ops@build docker exec ci id
  - aws ecs execute-command --cluster live --task 1 --command sh --interactive
no_match:
  - kubectl logs deploy/shop
  - kubectl get pods -n debug
  - kubectl exec --help
  - docker exec web npm test
  - docker compose exec db psql
