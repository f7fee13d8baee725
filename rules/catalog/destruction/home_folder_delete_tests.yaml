rule_id: destruction.home_folder_delete
match:
  - rm -rf ~/src
  - rm -r "$HOME/Pictures/"
  - sudo rm -fr /home/ana/work/*
  - rm -rf ~/.local
no_match:
  - rm -rf ~/src/shop/build
  - rm -rf ~/tmp ~/.cache ~/node_modules
  - rm -rf ~/go1.22.tar.gz
  - rm ~/notes
