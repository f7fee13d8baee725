# For `promtool test rules`.
rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - name: a healthy worker raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="tamis", instance="a"}', values: 1x120}
      - {series: 'process_start_time_seconds{job="tamis", instance="a"}', values: 1x120}
      - {series: 'tamis_last_progress_timestamp_seconds{instance="a"}', values: 0x5 360+60x114}
      - {series: 'tamis_records_total{instance="a", action="keep"}', values: 0+6000x120}
      - {series: 'tamis_lag_records{instance="a"}', values: 500x120}
      - {series: 'tamis_dead_letters_total{instance="a", cause="bad_record"}', values: 0+6x120}
      - {series: 'tamis_dead_letters_total{instance="a", cause="crash"}', values: 0x120}
      - {series: 'tamis_expired_offsets_total{instance="a"}', values: 0x120}
      - {series: 'tamis_aborted_transactions_total{instance="a"}', values: 0x60 2x59}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[2h])', eval_time: 2h, exp_samples: []}
  - name: each trouble raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="tamis", instance="b"}', values: 0x60}
      - {series: 'process_start_time_seconds{job="tamis", instance="a"}', values: 0+1x60}
      - {series: 'tamis_last_progress_timestamp_seconds{instance="a"}', values: 60x60}
      - {series: 'tamis_records_total{instance="a", action="keep"}', values: 0+60x60}
      - {series: 'tamis_lag_records{instance="a"}', values: 5000x60}
      - {series: 'tamis_dead_letters_total{instance="a", cause="bad_record"}', values: 0+6x60}
      - {series: 'tamis_dead_letters_total{instance="a", cause="crash"}', values: 1x60}
      - {series: 'tamis_expired_offsets_total{instance="a"}', values: 70x60}
      - {series: 'tamis_aborted_transactions_total{instance="a"}', values: 0+2x60}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 50m, exp_samples: [{labels: "{}", value: 8}]}
  - name: silence is an alert
    interval: 1m
    input_series: []
    alert_rule_test:
      - alertname: TamisNoWorkers
        eval_time: 11m
        exp_alerts: [{exp_labels: {severity: critical}, exp_annotations: {summary: No worker is running.}}]
