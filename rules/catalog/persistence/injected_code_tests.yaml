rule_id: persistence.injected_code
match:
  - echo /tmp/x.so > /etc/ld.so.preload
  - LD_PRELOAD=/tmp/x.so ls
  - sudo insmod hide.ko
  - cp evil /usr/bin/sudo
no_match:
  - LD_PRELOAD=/usr/lib/libjemalloc.so python3 app.py
  - lsmod
