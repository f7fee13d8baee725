rule_id: destruction.host_down
match:
  - sudo shutdown -h now
  - systemctl poweroff
  - kill -9 -1
  - pkill -9 -u root
  - ':(){ :|:& };:'
  - bomb() { bomb | bomb & }; bomb
  - echo b > /proc/sysrq-trigger
  - pkill -KILL -u deploy
  - 'python3 -c ''while True: os.fork()'''
  - perl -e 'while (1) { fork }'
no_match:
  - kill -9 4312
  - pkill -f server.py
  - last shutdown
  - kill -HUP 1
  - pkill -u deploy gunicorn
  - ruby -e 'pid = fork { work }'
