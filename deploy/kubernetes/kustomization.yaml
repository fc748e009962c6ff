# Needs the secrets `member` and `play-tls`. docs/deploying.md makes them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: marchland
resources: [coordinators.yaml, nodes.yaml, jaeger.yaml]
# components: [postgres]

images:
  - { name: marchland, newName: registry.example.com/marchland, newTag: "1" }

configMapGenerator:
  - name: settings
    literals:
      - MARCHLAND_TLS_CERT=/keys/member/member.pem
      - MARCHLAND_TLS_KEY=/keys/member/member.key
      - MARCHLAND_TLS_CA=/keys/member/ca.pem
      - MARCHLAND_API_KEYS=/keys/member/api-keys
      - MARCHLAND_LOG_FORMAT=json
      - MARCHLAND_JAEGER_URL=http://localhost:16686
      - OTEL_EXPORTER_OTLP_ENDPOINT=http://jaeger:4317
  - name: node-settings
    literals:
      # Where players reach the service `play`.
      - MARCHLAND_PLAY_ADVERTISE=play.example.com:443
