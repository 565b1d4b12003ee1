{{- $config := .Values.existingConfigMap | default (and .Values.config (include "tokmap.name" .)) }}
{{- $keys := (.Values.apiKeys | default dict).existingSecret }}
{{- $engine := .Values.engine | default dict }}
{{- /* Time for the Service to stop sending requests to a pod that is shutting down. */}}
{{- $drainDelay := 5 }}
{{- /* The `restricted` level. These are not in values.yaml, since --reuse-values would drop new defaults. */}}
{{- $podSecurity := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- $security := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tokmap.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "tokmap.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tokmap.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- with include "tokmap.serviceAccount" . }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      automountServiceAccountToken: {{ (.Values.serviceAccount).automount | default false }}
      # Service links are variables named after Services, and would read as TOKMAP_* settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds | default 70 | int }}
      securityContext: {{ mergeOverwrite $podSecurity (.Values.podSecurityContext | default dict) | toJson }}
      containers:
        - name: tokmap
          image: {{ include "tokmap.image" . | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            {{- if $config }}
            - --config=/etc/tokmap/config/tokmap.toml
            # Flags would win over the config.
            {{- $defaults := dict "workers" .Values.workers "log_format" "json" "drain_delay" $drainDelay "watch" true }}
            {{- with $engine.name }}{{ $_ := set $defaults "engine" . }}{{ end }}
            {{- with $engine.url }}{{ $_ := set $defaults "engine_url" . }}{{ end }}
            - {{ print "--defaults=" (toJson $defaults) | quote }}
            {{- else }}
            - --workers={{ .Values.workers }}
            - --log-format=json
            - --drain-delay={{ $drainDelay }}
            {{- with $engine.name }}
            - --engine={{ . }}
            {{- end }}
            {{- with $engine.url }}
            - {{ print "--engine-url=" . | quote }}
            {{- end }}
            {{- end }}
            {{- if $keys }}
            - --api-key-file=/etc/tokmap/keys/{{ .Values.apiKeys.key }}
            {{- if not $config }}
            - --watch
            {{- end }}
            {{- end }}
            {{- range .Values.args }}
            - {{ include "tokmap.text" . | quote }}
            {{- end }}
          env:
            {{- /* The Hub client and its Xet library write under HOME, or beside a cache that may be read-only. */}}
            {{- $variables := dict "HOME" "/tmp" "HF_XET_CACHE" "/tmp/xet" }}
            {{- if $config }}
            {{- $_ := set $variables "TOKMAP_SOURCES" "" }}
            {{- end }}
            {{- range .Values.env }}
            {{- $_ := unset $variables .name }}
            {{- end }}
            {{- range $name, $value := $variables }}
            - {name: {{ $name }}, value: {{ quote $value }}}
            {{- end }}
            {{- with .Values.apiKeySecret }}
            - name: TOKMAP_API_KEY
              valueFrom:
                secretKeyRef:
                  name: {{ quote . }}
                  key: api-key
            {{- end }}
            {{- with $engine.existingSecret }}
            - name: TOKMAP_ENGINE_KEY
              valueFrom:
                secretKeyRef:
                  name: {{ quote . }}
                  key: {{ $engine.key | default "api-key" | quote }}
            {{- end }}
            {{- range .Values.env }}
            {{- if hasKey . "value" }}
            - {name: {{ quote .name }}, value: {{ include "tokmap.text" .value | quote }}}
            {{- else }}
            - {{ toJson . }}
            {{- end }}
            {{- end }}
          {{- with .Values.envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            {{- if $config }}
            - {name: config, mountPath: /etc/tokmap/config, readOnly: true}
            {{- end }}
            {{- if $keys }}
            - {name: keys, mountPath: /etc/tokmap/keys, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: 8000
          startupProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{ mergeOverwrite $security (.Values.securityContext | default dict) | toJson }}
      volumes:
        # A source that is not a .tok file is fetched and compiled here.
        - {name: scratch, emptyDir: {}}
        {{- if $config }}
        - {name: config, configMap: {name: {{ quote $config }}}}
        {{- end }}
        {{- if $keys }}
        - {name: keys, secret: {secretName: {{ quote $keys }}}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- if not .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "tokmap.selector" . | nindent 14 }}
      {{- end }}
      {{- $passed := pick .Values "initContainers" "affinity" "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" "schedulerName" "topologySpreadConstraints" }}
      {{- range $field, $value := $passed }}
      {{- if $value }}
      {{ $field }}:
        {{- toYaml $value | nindent 8 }}
      {{- end }}
      {{- end }}
