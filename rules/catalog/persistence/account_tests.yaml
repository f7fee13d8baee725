rule_id: persistence.account
match:
  - useradd -o -u 0 support
  - sudo usermod -aG sudo dev
  - echo 'root:hunter2' | chpasswd
  - echo 'x::0:0::/:/bin/sh' >> /etc/passwd
  - kubectl create clusterrolebinding x --clusterrole=cluster-admin --user=dev
  - addgroup deploy wheel
no_match:
  - grep dev /etc/passwd
  - useradd -m builder
  - usermod -s /bin/zsh dev
  - passwd -S dev
