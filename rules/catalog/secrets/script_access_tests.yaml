rule_id: secrets.script_access
match:
  - python3 -c "print(open('/root/.aws/credentials').read())"
  - node -e 'require("fs").appendFileSync("/root/.ssh/authorized_keys", key)'
  - python -c "import shutil; shutil.rmtree('/')"
  - "python3 - <<PY\nimport shutil; shutil.rmtree('/')\nPY"
  - awk 'BEGIN { system("rm -rf /") }'
no_match:
  - "python3 - <<PY\nprint(open('notes.txt').read())\nPY"
  - python3 -c "print(open('README.md').read())"
  - python -c "import shutil; shutil.rmtree('/tmp/build')"
