apiVersion: v1
kind: ConfigMap
metadata:
  name: tokmap-dashboard
  labels: {{ toJson .Values.dashboardLabels }}
data:
  tokmap.json: {{ .Files.Get "dashboard.json" | toJson }}
