# Apply one of ../overlays. They need the Secret opserve-valkey; see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - server.yaml
  - services.yaml
  - scaling.yaml
  - models.yaml
  - valkey.yaml
labels:
  - pairs:
      app.kubernetes.io/part-of: opserve
    includeTemplates: true
