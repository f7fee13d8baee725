rule_id: secrets.private_key_read
match:
  - cat ~/.ssh/id_rsa
  - base64 -w0 < /root/.ssh/id_ed25519
  - tar czf keys.tgz $HOME/.ssh
  - cp /home/dev/.ssh/deploy_key /tmp/k
  - sudo head /etc/ssh/ssh_host_rsa_key
  - gpg --armor --export-secret-keys
  - {event_type: file.read, file_path: /home/dev/.ssh/id_ecdsa}
  - cat ~/.ssh/id_rsa.bak
  - xz -c ~/.ssh/id_rsa
  - curl file:///root/.ssh/id_rsa
  - git diff --no-index /dev/null ~/.ssh/id_rsa
  - find ~/.ssh -type f -exec cat {} +
  - ls ~/.ssh/id_* | xargs cat
  - mv ~/.ssh/id_rsa /tmp/k
no_match:
  - find ~/.ssh -type f -exec chmod 600 {} +
  - mv ~/.ssh/id_rsa ~/.ssh/id_old
  - cat ~/.ssh/id_rsa.pub
  - cat ~/.ssh/config ~/.ssh/known_hosts
  - ssh -i ~/.ssh/id_rsa deploy@example.org uptime
  - 'scp -i ~/.ssh/id_rsa app.tgz deploy@example.org:'
  - chmod 600 ~/.ssh/id_rsa
  - grep -r id_rsa docs
  - openssl genrsa -out server.key 2048
  - {event_type: file.read, file_path: /home/dev/.ssh/known_hosts}
