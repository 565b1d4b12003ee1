apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: tokmap
  labels: {{ toJson .Values.labels }}
spec:
  {{- .Files.Get "alerts.yaml" | nindent 2 }}
