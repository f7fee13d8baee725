rule_id: secrets.token_file_read
match:
  - cat "${AZURE_FEDERATED_TOKEN_FILE}"
  - jq .private_key $GOOGLE_APPLICATION_CREDENTIALS
  - cp "$KUBECONFIG" /tmp/k
  - cat $DOCKER_CONFIG/config.json
  - tr -d '\n' < /run/secrets/db_password
  - {event_type: file.read, file_path: /home/ana/.gemini/oauth_creds.json}
no_match:
  - cat "$CONFIG_FILE"
  - test -f "$AZURE_FEDERATED_TOKEN_FILE"
  - kubectl --kubeconfig "$KUBECONFIG" get pods
  - ls /run/secrets/
