# Sorts a crawl in a bucket on a Ray cluster that lasts as long as the job. It needs KubeRay 1.5.1 or later.
#   docker build -f deploy/Dockerfile --build-arg EXTRAS=decider,ray -t tamis:ray .
#   kubectl create secret generic tamis-bucket --from-env-file=bucket.env    # AWS_ACCESS_KEY_ID and the like
# Set the image and its Ray version, the two buckets and the number of workers.
# A job that is applied again skips the finished shards. KubeRay shows exit status 1, done with dead letters, as Failed.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: tamis-crawl
spec:
  entrypoint: >-
    tamis pages s3://my-crawl/warc/ -o s3://my-corpus/verdicts/ --output-format=parquet --text-format=markdown
    --model=flash --ray=auto --report=s3://my-corpus/report.html
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token} # Without it, whoever reaches the head can run code with the bucket's credentials.
    headGroupSpec:
      rayStartParams: {num-cpus: "0"} # The head runs the command, and no actor.
      template:
        spec: &pod
          automountServiceAccountToken: false
          enableServiceLinks: false # Their variables would start with TAMIS, as settings do.
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - &container
              name: ray
              image: tamis:ray
              env:
                - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
                - {name: RAY_USAGE_STATS_REPORT_URL, value: ""} # Or the head reports that reporting is off.
                - name: HF_TOKEN
                  valueFrom: {secretKeyRef: {name: tamis, key: hf-token, optional: true}}
              envFrom: [{secretRef: {name: tamis-bucket, optional: true}}]
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            <<: *pod
            tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
            containers:
              - <<: *container
                resources: # One actor: the GPU, and these cores for extraction.
                  requests: {cpu: "8", memory: 32Gi}
                  limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: 1}
