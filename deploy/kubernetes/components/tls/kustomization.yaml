# Serves TLS with the Secret opserve-tls, of the type kubernetes.io/tls.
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
                  - name: OPSERVE_TLS_CERT_FILE
                    value: /etc/opserve/tls/tls.crt
                  - name: OPSERVE_TLS_KEY_FILE
                    value: /etc/opserve/tls/tls.key
                volumeMounts:
                  - name: tls
                    mountPath: /etc/opserve/tls
                    readOnly: true
            volumes:
              - name: tls
                secret:
                  secretName: opserve-tls
                  defaultMode: 0440
