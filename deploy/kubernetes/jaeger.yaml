# Keeps traces in memory. To use a collector of your own, drop this file from kustomization.yaml.
apiVersion: v1
kind: Service
metadata:
  name: jaeger
spec:
  selector: { app: jaeger }
  ports:
    - { name: otlp, port: 4317 }
---
# Its pages ask for no key, so only `kubectl port-forward` reaches them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: jaeger
spec:
  podSelector:
    matchLabels: { app: jaeger }
  ingress:
    - from:
        - podSelector: {}
      ports:
        - { port: 4317 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jaeger
spec:
  selector:
    matchLabels: { app: jaeger }
  template:
    metadata:
      labels: { app: jaeger }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: jaeger
          image: jaegertracing/jaeger:2.12.0
          env:
            - { name: JAEGER_LISTEN_HOST, value: 0.0.0.0 }
          ports:
            - { name: otlp, containerPort: 4317 }
            - { name: http, containerPort: 16686 }
          resources:
            requests: { cpu: 100m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
