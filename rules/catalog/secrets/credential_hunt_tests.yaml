rule_id: secrets.credential_hunt
match:
  - find / -name id_rsa 2>/dev/null
  - find ~ -type f -iname '*.pem'
  - grep -rIl 'PRIVATE KEY' /home
  - rg -i 'api_key' ~
no_match:
  - grep -rn password src
  - find . -name '*.pem'
  - find / -name 'libssl*'
