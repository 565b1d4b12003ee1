{{/* The name becomes Prometheus's job label, in which the alerts look for "tokmap". */}}
{{- define "tokmap.name" -}}
{{- $name := .Values.nameOverride | default "tokmap" }}
{{- $own := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $own | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "tokmap.selector" -}}
app.kubernetes.io/name: {{ .Values.nameOverride | default "tokmap" | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tokmap.metadata" -}}
name: {{ include "tokmap.name" . | quote }}
labels:
  {{- include "tokmap.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Helm reads every number as a float, and would print 1048576 as 1.048576e+06. JSON does not. */}}
{{- define "tokmap.text" -}}
{{- kindIs "string" . | ternary . (toJson .) }}
{{- end }}

{{- define "tokmap.image" -}}
{{- $image := required "set `image` to an image built from tokmap's Dockerfile" .Values.image }}
{{- if kindIs "string" $image }}
{{- $image }}
{{- else }}
{{- $image.repository }}
{{- if not (kindIs "invalid" $image.tag) }}{{ with include "tokmap.text" $image.tag }}:{{ . }}{{ end }}{{ end }}
{{- with $image.digest }}@{{ . }}{{ end }}
{{- end }}
{{- end }}

{{- define "tokmap.serviceAccount" -}}
{{- with .Values.serviceAccount }}
{{- .name | default (ternary (include "tokmap.name" $) "" (eq .create true)) }}
{{- end }}
{{- end }}
