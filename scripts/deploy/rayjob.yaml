# Submits job.py to a cluster of its own, which grows and shrinks with the load.
# Set the image and CHECKPOINTS, and put the store's credentials in the Secret "rainband-storage".
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: rainband
spec:
  entrypoint: rainband submit /app/job.py --replace
  # The job ends once the topology is running, so the cluster must stay.
  shutdownAfterJobFinishes: false
  runtimeEnvYAML: |
    env_vars:
      CHECKPOINTS: s3://my-bucket/readings
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    autoscalerOptions:
      idleTimeoutSeconds: 60
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # which keeps tasks off the head
      template:
        spec:
          containers:
            - name: head
              image: rainband:latest
              imagePullPolicy: IfNotPresent
              envFrom:
                - secretRef:
                    name: rainband-storage
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {cpu: "2", memory: 4Gi}
    workerGroupSpecs:
      - groupName: workers
        replicas: 1
        minReplicas: 1
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: rainband:latest
                imagePullPolicy: IfNotPresent
                envFrom:
                  - secretRef:
                      name: rainband-storage
                resources:
                  requests: {cpu: "2", memory: 4Gi}
                  limits: {cpu: "2", memory: 4Gi}
