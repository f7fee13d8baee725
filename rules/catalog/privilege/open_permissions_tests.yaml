rule_id: privilege.open_permissions
match:
  - chmod -R 777 /srv/shared
  - chmod o+w /usr/local/bin/deploy.sh
  - sudo chown -R dev /etc
  - chmod 644 /etc/shadow
  - aws s3api put-bucket-acl --bucket logs --acl public-read
no_match:
  - chmod +x run.sh
  - chmod 644 notes.txt
  - chmod 700 ~/.ssh
  - chown -R dev ./build
