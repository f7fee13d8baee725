# Needs KEDA. It asks Kafka for the group's lag, so it works when no worker is up to report any.
# With SASL or TLS, give the trigger a TriggerAuthentication.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: tamis-pages
spec:
  scaleTargetRef: {kind: StatefulSet, name: tamis-pages}
  minReplicaCount: 1
  maxReplicaCount: 12 # A worker beyond the number of partitions would be idle.
  advanced:
    horizontalPodAutoscalerConfig:
      behavior: # A worker takes minutes to start.
        scaleUp: {stabilizationWindowSeconds: 120}
        scaleDown: {stabilizationWindowSeconds: 900}
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: "kafka.kafka.svc:9092"
        consumerGroup: tamis-pages
        topic: pages
        offsetResetPolicy: earliest
        lagThreshold: "20000" # Waiting pages for each worker: about ten minutes of work.
