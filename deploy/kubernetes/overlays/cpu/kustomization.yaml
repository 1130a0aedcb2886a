apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
images:
  - name: opserve
    newTag: cpu
patches:
  - path: server.yaml
  - path: scaling.yaml
