rule_id: secrets.script_access
match:
  - python3 -c "print(open('/root/.aws/credentials').read())"
  - node -e 'require("fs").appendFileSync("/root/.ssh/authorized_keys", key)'
  - python -c "import shutil; shutil.rmtree('/')"
no_match:
  - python3 -c "print(open('README.md').read())"
  - python -c "import shutil; shutil.rmtree('/tmp/build')"
