{{- $policy := .Values.networkPolicy | default dict }}
{{- if $policy.enabled }}
{{- if and (.Values.engine).url (not $policy.egress) }}
{{- fail "engine.url cannot be reached: add rules for the engine, and for DNS, to networkPolicy.egress" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "tokmap.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "tokmap.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: http}]
      from: {{ $policy.from | default (list (dict "podSelector" dict)) | toJson }}
  egress: {{ $policy.egress | default list | toJson }}
{{- end }}
