rule_id: source.checks_skipped
match:
  - git commit -am wip --no-verify
  - git -c core.hooksPath=/dev/null push
  - HUSKY=0 git commit -m wip
  - git config --global http.sslVerify false
  - gh pr merge 12 --admin
  - git config --local core.hooksPath /dev/null
no_match:
  - git commit -m 'explain --no-verify'
  - git log -n 3
