# Required: an image built from the Dockerfile. It holds the tokenizer.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Without a CPU limit, the server would otherwise start a worker for each of the node's cores.
workers: 2
# Further flags of `tokmap serve`, such as ["--alias=*", "--max-model-len=32768"].
args: []
env: []
# A Secret whose entry `api-key` callers must send as a bearer key.
apiKeySecret: ""

# docs/deploy.md has the measurements. There is no CPU limit, since throttling would show as latency.
resources:
  requests:
    cpu: "1"
    memory: 256Mi
  limits:
    memory: 2Gi

service:
  type: ClusterIP
  port: 8000

autoscaling:
  enabled: true
  minReplicas: 2
  maxReplicas: 10
  # Percent of the CPU request.
  targetCPUUtilization: 70
# Used when autoscaling is off.
replicas: 2

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# Needs the Prometheus Operator. `labels` are those that your Prometheus selects by.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
