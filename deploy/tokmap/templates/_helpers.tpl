{{/* The name becomes Prometheus's job label, in which the alerts look for "tokmap". */}}
{{- define "tokmap.name" -}}
{{- contains "tokmap" .Release.Name | ternary .Release.Name (printf "%s-tokmap" .Release.Name) -}}
{{- end }}

{{- define "tokmap.selector" -}}
app.kubernetes.io/name: tokmap
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tokmap.metadata" -}}
name: {{ include "tokmap.name" . }}
labels:
  {{- include "tokmap.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
