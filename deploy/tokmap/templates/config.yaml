{{- if and .Values.config .Values.existingConfigMap }}
{{- fail "set either `config` or `existingConfigMap`" }}
{{- end }}
{{- if and .Values.configFiles (not .Values.config) }}
{{- fail "`configFiles` needs `config`" }}
{{- end }}
{{- with .Values.config }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tokmap.metadata" $ | nindent 2 }}
data:
  tokmap.toml: {{ toJson . }}
  {{- range $name, $text := $.Values.configFiles }}
  {{ quote $name }}: {{ toJson $text }}
  {{- end }}
{{- end }}
