# Holds the timings that the replicas share. They go on serving while it is away.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: opserve-valkey
spec:
  serviceName: opserve-valkey
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: opserve-valkey
  template:
    metadata:
      labels:
        app.kubernetes.io/name: opserve-valkey
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: valkey
          image: valkey/valkey:9.1.0
          command: [valkey-server]
          # Its disk keeps the timings when no replica is left to write them back.
          args: [--dir, /data, --appendonly, "yes", --requirepass, $(PASSWORD)]
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef:
                  name: opserve-valkey
                  key: password
          ports:
            - name: valkey
              containerPort: 6379
          readinessProbe:
            tcpSocket:
              port: valkey
          resources:
            requests:
              cpu: 100m
              memory: 512Mi
            limits:
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /data
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 4Gi
---
apiVersion: v1
kind: Service
metadata:
  name: opserve-valkey
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: opserve-valkey
  ports:
    - name: valkey
      port: 6379
      targetPort: valkey
---
# Whoever writes to Valkey sets rules and timings for every replica.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: opserve-valkey
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: opserve-valkey
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: opserve
      ports:
        - port: valkey
