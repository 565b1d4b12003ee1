apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: tokmap-sidecars
  labels: {{ toJson .Values.labels }}
spec:
  namespaceSelector:
    any: true
  selector:
    matchLabels:
      tokmap: sidecar
  podMetricsEndpoints:
    - port: tokmap
      interval: {{ .Values.interval }}
