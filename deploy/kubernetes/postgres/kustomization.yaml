# Keeps a new cluster's world in a PostgreSQL of your own. Needs the secret `store`, which docs/deploying.md makes.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: apps/v1
      kind: StatefulSet
      metadata:
        name: coordinator
      spec:
        template:
          spec:
            containers:
              - name: coordinator
                env:
                  - name: MARCHLAND_STORE
                    valueFrom:
                      secretKeyRef: { name: store, key: url }
                  - { name: MARCHLAND_STORE_PASSWORD_FILE, value: /keys/store/password }
                  - { name: MARCHLAND_STORE_CA, value: /keys/store/ca.pem }
                volumeMounts:
                  - { name: store, mountPath: /keys/store, readOnly: true }
            volumes:
              - name: store
                secret: { secretName: store, defaultMode: 288 }
