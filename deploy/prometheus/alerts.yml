# docs/operations.md says what to do for each alert.
groups:
  - name: tamis
    rules:
      - alert: TamisNoWorkers
        expr: absent(tamis_last_progress_timestamp_seconds > 0)
        for: 10m
        labels: {severity: critical}
        annotations: {summary: No worker is running.}
      - alert: TamisWorkerDown
        expr: up{job="tamis"} == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} does not answer."}
      - alert: TamisWorkerStalled
        expr: time() - (tamis_last_progress_timestamp_seconds > 0) > 300
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} has made no progress for five minutes."}
      - alert: TamisWorkerRestarting
        expr: changes(process_start_time_seconds{job="tamis"}[30m]) > 2
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} keeps restarting."}
      - alert: TamisFallingBehind
        expr: sum(tamis_lag_records) / sum(rate(tamis_records_total[10m])) > 3600
        for: 30m
        labels: {severity: warning}
        annotations: {summary: The backlog is more than an hour's work.}
      - alert: TamisRecordsExpired
        # The second part sees a loss that a worker found before its first scrape.
        expr: >
          increase(tamis_expired_offsets_total[1h]) > 0
          or (tamis_expired_offsets_total > 0 unless tamis_expired_offsets_total offset 1h)
        labels: {severity: critical}
        annotations: {summary: Kafka deleted records before they were read.}
      - alert: TamisManyDeadLetters
        expr: sum(rate(tamis_dead_letters_total[10m])) / sum(rate(tamis_records_total[10m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations: {summary: More than 5% of the records become dead letters.}
      - alert: TamisPoisonRecord
        expr: >
          increase(tamis_dead_letters_total{cause=~"crash|exception"}[1h]) > 0
          or (tamis_dead_letters_total{cause=~"crash|exception"} > 0 unless tamis_dead_letters_total offset 1h)
        labels: {severity: warning}
        annotations: {summary: "A record broke {{ $labels.instance }} and was set aside."}
      - alert: TamisTransactionsAborting
        expr: increase(tamis_aborted_transactions_total[15m]) > 10
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} keeps doing its batches again."}
      - alert: TamisCriticalFinding
        # The second part sees a finding that a monitor made before its first scrape.
        expr: >
          sum by (rule) (increase(tamis_findings_total{severity="critical"}[15m]) > 0
          or (tamis_findings_total{severity="critical"} > 0 unless tamis_findings_total offset 15m))
        labels: {severity: critical}
        annotations: {summary: "An agent's action matched the critical rule {{ $labels.rule }}."}
      - alert: TamisWebhookFailing
        expr: increase(tamis_webhook_failures_total[5m]) > 0 and tamis_webhook_waiting_records > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot deliver findings to its webhook."}
