# A one-machine stack to try Tamis on. It has no passwords, so every port is on loopback. See docs/deployment.md.
name: tamis

x-worker: &worker
  restart: unless-stopped
  stop_grace_period: 2m
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  volumes: ["cache:/cache"]
  depends_on:
    topics: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:9464/readyz')"]
    interval: 15s
    start_period: 30m

x-worker-environment: &worker-environment
  TAMIS_BROKERS: kafka:19092
  TAMIS_METRICS_HOST: 0.0.0.0 # For Prometheus, inside the stack's network.
  TAMIS_METRICS_PORT: 9464

services:
  kafka:
    image: apache/kafka:4.2.2
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: HOST://:9092,STACK://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,STACK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,STACK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_MESSAGE_MAX_BYTES: 33554432 # The largest page after escaping, with its key and headers.
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  topics:
    image: apache/kafka:4.2.2
    depends_on:
      kafka: {condition: service_healthy}
    environment:
      TOPICS: >
        pages verdicts dead-letters flash-verdicts flash-dead-letters
        events findings monitor-dead-letters event-verdicts event-dead-letters
    command:
      - sh
      - -ec
      - >
        for topic in $$TOPICS; do
        /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --create --if-not-exists
        --partitions 12 --topic $$topic;
        done

  worker:
    <<: *worker
    image: tamis:cpu
    build: {context: ., dockerfile: deploy/Dockerfile, args: {EXTRAS: ""}}
    environment: *worker-environment
    command: >
      worker pages --model starter --group tamis-starter
      --input pages --output verdicts --dead-letters dead-letters

  # In the starter's group it would get only a share of the pages, and the rest would go unchecked.
  worker-gpu: &worker-gpu
    <<: *worker
    profiles: [gpu]
    image: tamis:gpu
    build: {context: ., dockerfile: deploy/Dockerfile}
    environment:
      <<: *worker-environment
      HF_TOKEN:
    command: >
      worker pages --model flash --group tamis-flash
      --input pages --output flash-verdicts --dead-letters flash-dead-letters
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  monitor:
    <<: *worker
    image: tamis:cpu
    build: {context: ., dockerfile: deploy/Dockerfile, args: {EXTRAS: ""}}
    environment: *worker-environment
    command: monitor --input events --output findings --dead-letters monitor-dead-letters

  # The starter answers none of its questions, so it needs Decider. Two models may not fit on one GPU.
  agent-worker:
    <<: *worker-gpu
    profiles: [agent-gpu]
    command: >
      worker agent-logs --model flash --group tamis-actions
      --input events --output event-verdicts --dead-letters event-dead-letters

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboard.json
    volumes:
      - ./deploy/grafana/datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./deploy/grafana/dashboard.json:/etc/grafana/dashboard.json:ro

volumes:
  cache:
  kafka:
  prometheus:
