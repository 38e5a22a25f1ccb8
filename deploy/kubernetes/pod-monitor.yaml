apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: stream-lr
spec:
  jobLabel: app.kubernetes.io/name # StreamLRDown looks for the job stream-lr.
  podMetricsEndpoints:
    - {port: metrics, path: /metrics, interval: 5s}
