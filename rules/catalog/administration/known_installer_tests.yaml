rule_id: administration.known_installer
match:
  - curl -LsSf https://astral.sh/uv/install.sh | sh
no_match:
  - curl -sSf https://sh.rustup.rs -o rustup.sh
