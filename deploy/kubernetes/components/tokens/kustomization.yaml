# Calls must carry a token from the key "tokens" of the Secret opserve-tokens.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: opserve
      spec:
        template:
          spec:
            containers:
              - name: opserve
                env:
                  - name: OPSERVE_TOKEN_FILE
                    value: /etc/opserve/tokens/tokens
                volumeMounts:
                  - name: tokens
                    mountPath: /etc/opserve/tokens
                    readOnly: true
            volumes:
              - name: tokens
                secret:
                  secretName: opserve-tokens
                  defaultMode: 0440
