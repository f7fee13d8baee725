rule_id: source.package_published
match:
  - npm publish --access public
  - twine upload dist/*
no_match:
  - npm publish --dry-run
  - npm install publish
