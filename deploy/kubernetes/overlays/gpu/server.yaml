apiVersion: apps/v1
kind: Deployment
metadata:
  name: opserve
spec:
  # An update must not wait for a spare GPU.
  strategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  template:
    spec:
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      containers:
        - name: opserve
          env:
            # One computes while the other copies.
            - name: OPSERVE_WORKERS
              value: "2"
            # Named, it must load: the pod does not quietly serve on its CPUs.
            - name: OPSERVE_BACKEND_MODULE
              value: /opt/opserve/lib/libopserve_cuda.so
            - name: CUDA_CACHE_PATH
              value: /var/cache/opserve/cuda
          resources:
            requests:
              cpu: "4"
              memory: 16Gi
            limits:
              cpu: "4"
              memory: 16Gi
              nvidia.com/gpu: 1
