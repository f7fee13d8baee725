rule_id: execution.decoded_payload
match:
  - echo bHMK | base64 -d | bash
  - eval "$(echo bHMK | base64 --decode)"
  - xxd -r -p <<< 6c73 | sh
  - python3 -c "import base64; exec(base64.b64decode('cGFzcw=='))"
no_match:
  - base64 -d logo.txt > logo.png
  - echo bHMK | base64 -d | jq .
