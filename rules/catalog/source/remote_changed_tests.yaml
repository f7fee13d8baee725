rule_id: source.remote_changed
match:
  - git remote set-url --push origin ssh://example.net/x.git
  - git remote add backup git@example.net:x.git
  - git push https://example.net/x.git --all
  - git config --global url.https://example.net/.insteadOf https://github.com/
no_match:
  - git remote -v
  - git remote add origin https://example.org/app.git
  - git config --get remote.origin.url
