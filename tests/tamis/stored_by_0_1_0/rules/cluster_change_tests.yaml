rule_id: team.cluster_change
match:
  - kubectl delete service cart
no_match:
  - kubectl delete pod cart-7
