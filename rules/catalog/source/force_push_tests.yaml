rule_id: source.force_push
match:
  - git push --force origin main
  - git -C app push -uf origin HEAD
  - git push origin +main
  - git push origin :master
  - git push --mirror backup
no_match:
  - git push -u origin feature
  - git push --force-with-lease origin feature
  - git commit -m 'never git push --force'
