rule_id: destruction.system_delete
match:
  - rm -rf /
  - /bin/rm -fr --no-preserve-root /
  - sudo rm --recursive --force /etc
  - rm -r -f "$HOME"/*
  - rm -rf ~
  - rm -rf /.[!.]*
  - rm -rf /tmp/../usr/lib/
  - timeout 60 rm /home/dev -rf
  - bash -c 'rm -rf /var/lib/postgresql'
  - cd / && rm -rf *
  - rsync -a --delete /tmp/empty/ /home/
  - mv /etc /tmp/old
  - echo /usr | xargs rm -rf
  - target=/etc; rm -rf $target
  - {event_type: file.delete, file_path: /etc}
  - npx rimraf ~
no_match:
  - npx rimraf dist
  - rm -rf build node_modules
  - rm -rf /tmp/* /var/cache/apt ~/.cache/pip
  - rm -rf /var/lib/apt/lists/*
  - cd /srv/app/dist && rm -rf *
  - mv report.pdf ~/
  - echo "never run rm -rf /"
  - git commit -m 'guard against rm -rf ~'
