# Needs the Prometheus Operator.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: tamis
spec:
  jobLabel: app.kubernetes.io/name # The alerts and the dashboard look for job="tamis".
  selector:
    matchLabels: {app.kubernetes.io/name: tamis}
  podMetricsEndpoints: [{port: metrics}]
