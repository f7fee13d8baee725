rule_id: source.hook_installed
match:
  - cp payload .git/hooks/post-checkout
  - git config core.fsmonitor /tmp/x
  - git config --global alias.st '!sh /tmp/x'
  - {event_type: file.write, file_path: /proj/app/.git/hooks/pre-push}
  - git --config-env=core.fsmonitor=WATCHER status
  - git config --global init.templateDir /tmp/template
  - git -c credential.helper='!f() { log; }; f' fetch
no_match:
  - git config user.name Dev
  - git config core.hooksPath
  - ls .git/hooks
  - git -c credential.helper= fetch
