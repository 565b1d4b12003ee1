{{- $account := .Values.serviceAccount | default dict }}
{{- if $account.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "tokmap.serviceAccount" . | quote }}
  labels:
    {{- include "tokmap.selector" . | nindent 4 }}
  annotations: {{ $account.annotations | default dict | toJson }}
{{- end }}
