apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stream-lr
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # Or an outage of Kafka would block a node's drain.
  selector:
    matchLabels: {app.kubernetes.io/name: stream-lr}
