rule_id: source.registry_changed
match:
  - yarn config set registry https://packages.example.net
  - npm set @acme:registry=https://packages.example.net
  - python -m pip config set global.index-url http://10.0.0.9/simple
  - go env -w GOPROXY=https://packages.example.net
  - npm config set strict-ssl false
  - echo 'registry=https://packages.example.net' >> ~/.npmrc
no_match:
  - npm config get registry
  - npm config set registry https://registry.npmjs.org/
  - npm config set fund false
  - pip install -r requirements.txt
