global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: tamis
    # A service's name resolves to all of its replicas, and to none if its profile is off.
    dns_sd_configs:
      - {names: [worker, worker-gpu, monitor, agent-worker], type: A, port: 9464}
