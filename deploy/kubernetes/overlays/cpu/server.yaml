apiVersion: apps/v1
kind: Deployment
metadata:
  name: opserve
spec:
  template:
    spec:
      containers:
        - name: opserve
          # The server takes its threads and its memory from the limits. Whole CPUs, with equal
          # requests, get cores of their own where the kubelet's CPU policy is static.
          resources:
            requests:
              cpu: "4"
              memory: 8Gi
            limits:
              cpu: "4"
              memory: 8Gi
