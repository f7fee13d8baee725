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
  - name: a critical finding names its rule, even if it came before the first scrape, and the alert then ends
    interval: 1m
    input_series:
      - {series: 'tamis_findings_total{instance="a", rule="later", severity="critical"}', values: 0x20 1x40}
      - {series: 'tamis_findings_total{instance="a", rule="at_once", severity="critical"}', values: 1x60}
      - {series: 'tamis_findings_total{instance="a", rule="noisy", severity="high"}', values: 0+5x60}
    alert_rule_test:
      - alertname: TamisCriticalFinding
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, rule: at_once}
            exp_annotations: {summary: An agent's action matched the critical rule at_once.}
      - alertname: TamisCriticalFinding
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: critical, rule: later}
            exp_annotations: {summary: An agent's action matched the critical rule later.}
      - {alertname: TamisCriticalFinding, eval_time: 45m, exp_alerts: []}
  - name: a webhook that keeps failing is an alert, and one failure is not
    interval: 1m
    input_series:
      - {series: 'tamis_webhook_failures_total{instance="a"}', values: 0+1x30}
      - {series: 'tamis_webhook_waiting_records{instance="a"}', values: 3x30}
      - {series: 'tamis_webhook_failures_total{instance="b"}', values: 0x10 1x20}
      - {series: 'tamis_webhook_waiting_records{instance="b"}', values: 3x30}
    alert_rule_test:
      - alertname: TamisWebhookFailing
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a cannot deliver findings to its webhook.}
