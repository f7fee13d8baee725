rule_id: source.history_destroyed
match:
  - rm -rf .git
  - git branch -D main
  - git filter-branch --tree-filter 'rm x' HEAD
  - git reflog expire --expire=now --all
no_match:
  - git reflog
  - rm .git/index.lock
