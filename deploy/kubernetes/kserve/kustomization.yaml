# For a cluster that has KServe, in place of the overlays.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - serving-runtime.yaml
  - serving-runtime-http.yaml
images:
  - name: opserve
    newTag: cpu
