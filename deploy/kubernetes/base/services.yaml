# One address, for clients that do not balance: each connection goes to one replica.
apiVersion: v1
kind: Service
metadata:
  name: opserve
spec:
  selector:
    app.kubernetes.io/name: opserve
  ports:
    - name: grpc
      port: 8001
      targetPort: grpc
    - name: http
      port: 8000
      targetPort: http
---
# An address for each ready replica, over which opserve's clients spread their calls.
apiVersion: v1
kind: Service
metadata:
  name: opserve-headless
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: opserve
  ports:
    - name: grpc
      port: 8001
      targetPort: grpc
    - name: http
      port: 8000
      targetPort: http
    - name: metrics
      port: 8002
      targetPort: metrics
