# One model and its standby: `kubectl apply -k deploy/kubernetes`. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml
  - disruption-budget.yaml
  - pod-monitor.yaml # Needs the Prometheus Operator.

# Give each further model its own suffix and instance.
nameSuffix: -prices
labels:
  - pairs: {app.kubernetes.io/name: stream-lr, app.kubernetes.io/instance: prices}
    includeSelectors: true
    fields: [{kind: PodMonitor, path: spec/selector/matchLabels, create: true}]

images:
  - {name: stream-lr, newName: registry.example.com/stream-lr, newTag: 0.2.0}

# Any setting of docs/settings.md. A change here rolls the pods.
configMapGenerator:
  - name: stream-lr
    literals:
      - STREAM_LR_BOOTSTRAP_SERVERS=kafka:9093
      - STREAM_LR_TOPIC=sales
      - STREAM_LR_NAME=prices
      - STREAM_LR_TARGET=price
      - STREAM_LR_SASL_MECHANISM=SCRAM-SHA-512
      - STREAM_LR_SASL_USERNAME=stream-lr
      - STREAM_LR_SASL_PASSWORD_FILE=/secrets/password
      - STREAM_LR_SSL_CAFILE=/secrets/ca.crt
