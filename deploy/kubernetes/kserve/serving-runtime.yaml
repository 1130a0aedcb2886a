apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: opserve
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
  protocolVersions: [grpc-v2]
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
        # By this name KServe routes HTTP/2 to it.
        - name: h2c
          containerPort: 8001
          protocol: TCP
      readinessProbe:
        grpc:
          port: 8001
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
