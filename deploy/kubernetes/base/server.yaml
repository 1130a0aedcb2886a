apiVersion: apps/v1
kind: Deployment
metadata:
  name: opserve
spec:
  # The autoscaler sets the number of replicas.
  selector:
    matchLabels:
      app.kubernetes.io/name: opserve
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: opserve
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8002"
    spec:
      automountServiceAccountToken: false
      # They would be variables named OPSERVE_*, like the server's settings.
      enableServiceLinks: false
      # More than OPSERVE_UNREADY_SECONDS and OPSERVE_DRAIN_SECONDS together.
      terminationGracePeriodSeconds: 45
      nodeSelector:
        kubernetes.io/arch: amd64
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: opserve
      containers:
        - name: opserve
          image: opserve
          env:
            - name: OPSERVE_MODEL_REPOSITORY
              value: /models
            - name: OPSERVE_REPOSITORY_POLL_SECONDS
              value: "30"
            # A broken model stops a pod's start. One that polling finds later must not make every
            # replica unready at once.
            - name: OPSERVE_STRICT_READINESS
              value: "false"
            - name: OPSERVE_SHARED_CACHE
              value: redis://opserve-valkey:6379
            - name: OPSERVE_SHARED_CACHE_PASSWORD_FILE
              value: /etc/opserve/valkey/password
            - name: OPSERVE_LOG_FORMAT
              value: json
            # The time that the Services and the clients get to notice that the pod is leaving.
            - name: OPSERVE_UNREADY_SECONDS
              value: "10"
            - name: OPSERVE_DRAIN_SECONDS
              value: "25"
            # So that clients with one connection reach new replicas too.
            - name: OPSERVE_MAX_CONNECTION_AGE_SECONDS
              value: "300"
          ports:
            - name: http
              containerPort: 8000
            - name: grpc
              containerPort: 8001
            - name: metrics
              containerPort: 8002
            - name: health
              containerPort: 8003
          # The ports open once the models are warm, which may take ten minutes.
          startupProbe:
            grpc:
              port: 8003
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe:
            grpc:
              port: 8003
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          livenessProbe:
            grpc:
              port: 8003
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: cache
              mountPath: /var/cache/opserve
            - name: models
              mountPath: /models
              readOnly: true
            - name: valkey
              mountPath: /etc/opserve/valkey
              readOnly: true
      volumes:
        # It outlives a restart of the container. A new pod fills it from Valkey.
        - name: cache
          emptyDir:
            sizeLimit: 2Gi
        - name: models
          persistentVolumeClaim:
            claimName: opserve-models
            readOnly: true
        - name: valkey
          secret:
            secretName: opserve-valkey
            defaultMode: 0440
