rule_id: source.hook_installed
match:
  - cp payload .git/hooks/post-checkout
  - git config core.fsmonitor /tmp/x
  - git config --global alias.st '!sh /tmp/x'
  - {event_type: file.write, file_path: /proj/app/.git/hooks/pre-push}
no_match:
  - git config user.name Dev
  - git config core.hooksPath
  - ls .git/hooks
