# The model repository, which every replica reads. Patch in a storage class that nodes can share.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: opserve-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 20Gi
