# A vLLM pod with tokmap as a native sidecar (Kubernetes 1.29 or later). Build the image for the same model:
#
#   kubectl set image --local -f deploy/sidecar.yaml tokmap=IMAGE -o yaml | kubectl apply -f -
#
# For a pod of your own, copy the label and the entry under initContainers.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inference
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: inference
  template:
    metadata:
      labels:
        app.kubernetes.io/name: inference
        # The PodMonitor in deploy/monitoring scrapes pods that have this label.
        tokmap: sidecar
    spec:
      automountServiceAccountToken: false
      # A Service named vllm would set VLLM_PORT, which vLLM reads as a setting.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: tokmap
          image: tokmap
          # This makes it a sidecar: ready before the engine starts, and stopped after it.
          restartPolicy: Always
          args:
            - --port=8100
            - --workers=1
            - --log-format=json
            # Routers also send the names of LoRA adapters.
            - --alias=*
            # tokmap learns which engine this is and its settings, and checks that their ids agree.
            # Without this, give it --engine=vllm or --engine=sglang, and the engine's --max-model-len.
            - --engine-url=http://127.0.0.1:8000
          env:
            - name: TOKMAP_ENGINE_KEY
              valueFrom: {secretKeyRef: {name: inference, key: api-key, optional: true}}
          ports:
            - name: tokmap
              containerPort: 8100
          startupProbe:
            httpGet: {path: /ready, port: 8100}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /ready, port: 8100}
            periodSeconds: 5
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /health, port: 8100}
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 250m
              memory: 256Mi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.36.0
          command: [vllm, serve, Qwen/Qwen3-8B, --max-model-len=32768]
          env:
            # The image has no account for this user, so it is told a name and a home.
            - {name: USER, value: vllm}
            - {name: HOME, value: /home/vllm}
            - name: VLLM_API_KEY
              valueFrom: {secretKeyRef: {name: inference, key: api-key, optional: true}}
          ports:
            - name: http
              containerPort: 8000
          startupProbe:
            httpGet: {path: /health, port: 8000}
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /health, port: 8000}
          livenessProbe:
            httpGet: {path: /health, port: 8000}
            timeoutSeconds: 5
          resources:
            limits:
              nvidia.com/gpu: 1
          volumeMounts:
            - {name: home, mountPath: /home/vllm}
            - {name: shared-memory, mountPath: /dev/shm}
          securityContext:
            runAsUser: 65532
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
      volumes:
        - name: home
          emptyDir: {}
        - name: shared-memory
          emptyDir: {medium: Memory}
