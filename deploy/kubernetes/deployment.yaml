apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-lr
spec:
  replicas: 2 # One learns, and one stands by.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30 # A last commit gets 20.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: stream-lr}
      containers:
        - name: stream-lr
          image: stream-lr
          args: [run]
          envFrom:
            - configMapRef: {name: stream-lr}
          env:
            - {name: STREAM_LR_METRICS_PORT, value: "9464"}
            - {name: STREAM_LR_LOG_FORMAT, value: json}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          # Patient, since it also fails while Kafka is away, which no restart cures.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 30
          # One model of 10 features peaks at 209 MB (docs/speed.md). With no limit on CPU, a backlog goes fast.
          resources:
            requests: {cpu: 100m, memory: 384Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: scratch, mountPath: /tmp} # For compiling Protobuf schemas.
      volumes:
        - name: secrets
          secret: {secretName: stream-lr, defaultMode: 0440}
        - name: scratch
          emptyDir: {sizeLimit: 64Mi}
