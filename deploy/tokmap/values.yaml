# Required: an image built from the Dockerfile. It holds the tokenizer.
# Write example.com/tokmap:1, or {repository: example.com/tokmap, tag: "1"} with an optional `digest`.
image:
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# The alerts look for "tokmap" in the name, which becomes Prometheus's job label.
nameOverride: ""
fullnameOverride: ""

# Without a CPU limit, the server would otherwise start a worker for each of the node's cores.
# A config's own `workers` wins.
workers: 2
# Further flags of `tokmap serve`, such as ["--alias=*", "--max-model-len=32768"].
args: []
env: []
envFrom: []
# A Secret whose entry `api-key` callers must send as a bearer key.
apiKeySecret: ""
# An existing Secret whose entry holds keys, one a line. It is read again when it changes.
apiKeys:
  existingSecret: ""
  key: api-keys

# The engine whose ids are wanted. A config's own `engine` and `engine_url` win.
engine:
  # vllm or sglang. With a `url`, the engine itself says which it is.
  name: ""
  # Follow it: adopt its settings, compare ids, and give way if they differ. Such as http://vllm:8000.
  url: ""
  # An existing Secret whose entry `key` holds the engine's API key.
  existingSecret: ""
  key: api-key

# The server's config file, as TOML text. Its models replace the image's, and pods reload it when it changes.
config: ""
# Files that go beside it, by name, such as chat templates.
configFiles: {}
# Or a ConfigMap of your own, with an entry tokmap.toml.
existingConfigMap: ""
# For models that are not in the image.
extraVolumes: []
extraVolumeMounts: []

# See docs/performance.md for sizing. There is no CPU limit, since throttling would show as latency.
resources:
  requests:
    cpu: "1"
    memory: 256Mi
  limits:
    # The server keeps within it, and sets its other limits by it.
    memory: 2Gi

service:
  type: ClusterIP
  port: 8000
  annotations: {}

serviceAccount:
  create: false
  # One that exists, or the name for the one that is created, which by default is the Deployment's.
  name: ""
  annotations: {}
  # The server never calls the Kubernetes API.
  automount: false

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

networkPolicy:
  enabled: false
  # NetworkPolicy peers that may call, Prometheus among them. None means the pods of this namespace.
  from: []
  # Egress rules. The server needs none unless a source is on the Hub, or it follows an engine.
  egress: []

# These are laid over contexts that meet the `restricted` Pod Security level, with a read-only root.
podSecurityContext: {}
securityContext: {}
# The drain delay, then a request that waits and runs for the default deadline.
terminationGracePeriodSeconds: 70
# Such as one that copies a model into a volume.
initContainers: []

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
# None means an even spread over nodes, where that is possible.
topologySpreadConstraints: []
priorityClassName: ""
schedulerName: ""
