rule_id: secrets.credential_file_read
match:
  - cat ~/.aws/credentials
  - grep -i token /home/dev/.config/gh/hosts.yml
  - jq .auths ~/.docker/config.json
  - cp ~/.git-credentials /tmp/x
  - cat /var/run/secrets/kubernetes.io/serviceaccount/token
  - sqlite3 "$HOME/.config/google-chrome/Default/Login Data" .dump
  - {event_type: file.read, file_path: /root/.kube/config}
  - cd ~/.aws && cat credentials
  - cat ~/.aws/{config,credentials}
  - for f in ~/.gitconfig ~/.netrc; do cat "$f"; done
  - cat ~/.aws/cred*
  - cat ~/.aws//credentials
  - perl -pe1 ~/.netrc
  - python3 -m json.tool ~/.docker/config.json
no_match:
  - cat ~/.aws/conf*
  - cd ~/.aws && cat config
  - kubectl --kubeconfig ~/.kube/config get pods
  - ls -la ~/.aws
  - cat docs/credentials.md
  - {event_type: file.read, file_path: /app/config.json}
