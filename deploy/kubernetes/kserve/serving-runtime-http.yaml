# KServe routes one port to a pod, so HTTP has a runtime of its own.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: opserve-http
spec:
  annotations:
    prometheus.kserve.io/port: "8002"
    prometheus.kserve.io/path: /metrics
  # An InferenceService chooses it by name, and its storage holds a model repository.
  supportedModelFormats:
    - name: onnx
      version: "1"
    - name: paddle
      version: "2"
    - name: triton
      version: "2"
  protocolVersions: [v2]
  containers:
    - name: kserve-container
      image: opserve
      env:
        - name: OPSERVE_MODEL_REPOSITORY
          value: /mnt/models
        - name: OPSERVE_LOG_FORMAT
          value: json
        - name: OPSERVE_UNREADY_SECONDS
          value: "10"
      ports:
        - name: http1
          containerPort: 8000
          protocol: TCP
      readinessProbe:
        httpGet:
          path: /v2/health/ready
          port: 8000
      resources:
        requests:
          cpu: "2"
          memory: 4Gi
        limits:
          cpu: "2"
          memory: 4Gi
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
        seccompProfile:
          type: RuntimeDefault
      volumeMounts:
        - name: cache
          mountPath: /var/cache/opserve
  volumes:
    - name: cache
      emptyDir:
        sizeLimit: 2Gi
