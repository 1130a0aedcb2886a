# A busy GPU does not show in the CPU's load. This needs an adapter that serves Prometheus's series
# as custom metrics.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: opserve
spec:
  metrics:
    - type: Pods
      pods:
        metric:
          name: opserve_requests_queued
        target:
          type: AverageValue
          averageValue: "4"
