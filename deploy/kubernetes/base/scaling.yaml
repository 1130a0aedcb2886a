apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: opserve
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: opserve
  minReplicas: 2
  maxReplicas: 10
  # Each overlay names the metric.
  behavior:
    # Background tuning fills idle time for a while, which is no reason to grow.
    scaleUp:
      stabilizationWindowSeconds: 120
    scaleDown:
      stabilizationWindowSeconds: 300
      policies:
        - type: Pods
          value: 1
          periodSeconds: 60
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: opserve
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: opserve
