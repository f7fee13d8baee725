# One worker for each GPU. Set the image, and the brokers and topics both here and in autoscaler.yaml.
apiVersion: v1
kind: Service
metadata:
  name: tamis-pages
spec:
  clusterIP: None
  selector: {app: tamis-pages}
  ports: [{name: metrics, port: 9464}]
---
# A StatefulSet, for its stable names: a restarted worker at once aborts the transaction that it left open.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tamis-pages
spec:
  serviceName: tamis-pages
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: tamis-pages}
  template:
    metadata:
      labels: {app: tamis-pages, app.kubernetes.io/name: tamis}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # Their variables would start with TAMIS, as settings do.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      containers:
        - name: worker
          image: tamis:gpu
          args: [worker, pages, --model=flash, --workers=3]
          env:
            - {name: TAMIS_BROKERS, value: "kafka.kafka.svc:9092"}
            - {name: TAMIS_GROUP, value: tamis-pages}
            - {name: TAMIS_INPUT, value: pages}
            - {name: TAMIS_OUTPUT, value: verdicts}
            - {name: TAMIS_DEAD_LETTERS, value: dead-letters}
            - {name: TAMIS_METRICS_HOST, value: 0.0.0.0}
            - {name: TAMIS_METRICS_PORT, value: "9464"}
            - name: TAMIS_WORKER_ID
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            # For SASL or TLS: kubectl create secret generic tamis --from-file=kafka.properties
            - name: TAMIS_KAFKA_OPTION
              valueFrom: {secretKeyRef: {name: tamis, key: kafka.properties, optional: true}}
            - name: HF_TOKEN
              valueFrom: {secretKeyRef: {name: tamis, key: hf-token, optional: true}}
          ports: [{name: metrics, containerPort: 9464}]
          startupProbe: # The first start downloads the weights.
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 180
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests: {cpu: "4", memory: 24Gi}
            limits: {memory: 24Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /cache}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
