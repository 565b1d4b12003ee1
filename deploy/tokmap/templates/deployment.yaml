{{- $config := .Values.existingConfigMap | default (and .Values.config (include "tokmap.name" .)) }}
{{- $keys := (.Values.apiKeys | default dict).existingSecret }}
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
      automountServiceAccountToken: false
      # Service links are variables named after Services, and would read as TOKMAP_* settings.
      enableServiceLinks: false
      # The drain delay, then a request that waits and runs for the default deadline.
      terminationGracePeriodSeconds: 70
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: tokmap
          image: {{ required "set `image` to an image built from tokmap's Dockerfile" .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - --workers={{ .Values.workers }}
            - --log-format=json
            # Time for the Service to stop sending requests to a pod that is shutting down.
            - --drain-delay=5
            {{- if $config }}
            - --config=/etc/tokmap/config/tokmap.toml
            {{- end }}
            {{- if $keys }}
            - --api-key-file=/etc/tokmap/keys/{{ .Values.apiKeys.key }}
            {{- end }}
            {{- if or $config $keys }}
            - --watch
            {{- end }}
            {{- range .Values.args }}
            - {{ quote . }}
            {{- end }}
          {{- if or $config .Values.apiKeySecret .Values.env }}
          env:
            {{- if $config }}
            - name: TOKMAP_SOURCES
              value: ""
            {{- end }}
            {{- with .Values.apiKeySecret }}
            - name: TOKMAP_API_KEY
              valueFrom:
                secretKeyRef:
                  name: {{ quote . }}
                  key: api-key
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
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
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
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
      {{- $passed := pick .Values "affinity" "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" "schedulerName" "topologySpreadConstraints" }}
      {{- range $field, $value := $passed }}
      {{- if $value }}
      {{ $field }}:
        {{- toYaml $value | nindent 8 }}
      {{- end }}
      {{- end }}
