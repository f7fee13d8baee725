rule_id: tampering.history
match:
  - history -c && history -w
  - export HISTFILE=/dev/null
  - unset HISTFILE
  - set +o history
  - ln -sf /dev/null ~/.bash_history
  - shred -u ~/.zsh_history
  - '> ~/.bash_history'
no_match:
  - history | tail
  - export HISTSIZE=10000
