# A secured cluster on one machine. docs/deploying.md walks through it.
name: marchland

x-logging: &logging
  logging:
    driver: json-file
    options: { max-size: 20m, max-file: "5" }

x-marchland: &marchland
  <<: *logging
  image: ${IMAGE:-marchland}
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

x-server: &server
  <<: *marchland
  restart: unless-stopped
  # A node drains for up to 25 s.
  stop_grace_period: 40s
  healthcheck:
    test: [CMD, marchland, probe]
    interval: 2s
    timeout: 6s
    retries: 5
    # A coordinator replays its log at each start, which takes longer as the world grows.
    start_period: 30m

x-settings: &settings
  MARCHLAND_TLS_CERT: /keys/member/member.pem
  MARCHLAND_TLS_KEY: /keys/member/member.key
  MARCHLAND_TLS_CA: /keys/member/ca.pem
  MARCHLAND_API_KEYS: /keys/member/api-keys
  MARCHLAND_LOG_FORMAT: json
  OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4317

x-coordinator: &coordinator
  <<: *server
  depends_on:
    keygen: { condition: service_completed_successfully }
  environment:
    <<: *settings
    MARCHLAND_LISTEN: 0.0.0.0:7400
    MARCHLAND_PEERS: 1=coordinator-1:7400,2=coordinator-2:7400,3=coordinator-3:7400
    MARCHLAND_DATA: /var/lib/marchland
    MARCHLAND_JAEGER_URL: http://localhost:16686
    # Set only to replace a coordinator whose volume is lost.
    MARCHLAND_JOIN:
    # postgres.env sets these.
    MARCHLAND_STORE:
    MARCHLAND_STORE_CA:
    MARCHLAND_STORE_PASSWORD_FILE:

services:
  # The first run makes the CA and the keys, and each later one renews the certificate.
  # Servers and Prometheus get copies of only what they need. PostgreSQL has a CA of its own, so it is no member.
  keygen:
    <<: *marchland
    network_mode: none
    entrypoint: [sh, -ec]
    command:
      - |
        marchland keygen /keys/authority --hosts "$$HOSTS"
        cd /keys/authority
        cp -p ca.pem member.pem member.key api-keys /keys/member
        cp -p ca.pem read.key /keys/reader
        marchland keygen postgres --hosts postgres
        cp -p postgres/ca.pem /keys/store
        cp -p postgres/admin.key /keys/store/password
        cp -p postgres/member.pem postgres/member.key /keys/store/password /keys/postgres
    environment:
      HOSTS: ${PUBLIC_HOSTS:-localhost,127.0.0.1},coordinator-1,coordinator-2,coordinator-3,node,play
    volumes: [authority:/keys/authority, member:/keys/member, reader:/keys/reader, store:/keys/store, postgres:/keys/postgres]

  coordinator-1:
    <<: *coordinator
    command: [coordinator, "--id=${COORDINATOR_1_ID:-1}", "--advertise=coordinator-1:7400"]
    ports: ["${BIND:-127.0.0.1}:7400:7400"]
    volumes: [data-1:/var/lib/marchland, member:/keys/member:ro, store:/keys/store:ro]

  coordinator-2:
    <<: *coordinator
    command: [coordinator, "--id=${COORDINATOR_2_ID:-2}", "--advertise=coordinator-2:7400"]
    ports: ["${BIND:-127.0.0.1}:7401:7400"]
    volumes: [data-2:/var/lib/marchland, member:/keys/member:ro, store:/keys/store:ro]

  coordinator-3:
    <<: *coordinator
    command: [coordinator, "--id=${COORDINATOR_3_ID:-3}", "--advertise=coordinator-3:7400"]
    ports: ["${BIND:-127.0.0.1}:7402:7400"]
    volumes: [data-3:/var/lib/marchland, member:/keys/member:ro, store:/keys/store:ro]

  # Each replica takes its name and its address from its container's host name.
  node:
    <<: *server
    command: [node]
    deploy: { replicas: 3 }
    # So that nodes stop first.
    depends_on: [coordinator-1, coordinator-2, coordinator-3]
    environment:
      <<: *settings
      MARCHLAND_LISTEN: 0.0.0.0:7410
      MARCHLAND_COORDINATORS: coordinator-1:7400,coordinator-2:7400,coordinator-3:7400
      MARCHLAND_PLAY_LISTEN: 0.0.0.0:7420
      MARCHLAND_PLAY_ADVERTISE: ${PLAY_ADDRESS:-localhost:7420}
      # The proxy's address is Docker's choice, and no port of a node is published.
      MARCHLAND_PLAY_PROXIES: 10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,fc00::/7
      MARCHLAND_PLAY_TLS_CERT: /keys/member/member.pem
      MARCHLAND_PLAY_TLS_KEY: /keys/member/member.key
    volumes: [member:/keys/member:ro]

  # One address for players, whichever nodes there are.
  play:
    <<: *logging
    image: haproxy:3.2-alpine
    restart: unless-stopped
    command: [haproxy, -db, -f, /etc/haproxy/haproxy.cfg]
    ports: ["${BIND:-127.0.0.1}:7420:7420"]
    volumes: [./haproxy:/etc/haproxy:ro]

  # docker compose run --rm cli status
  cli:
    <<: *marchland
    profiles: [cli]
    environment:
      MARCHLAND_ENDPOINT: coordinator-1:7400,coordinator-2:7400,coordinator-3:7400
      MARCHLAND_TLS_CA: /keys/authority/ca.pem
      MARCHLAND_API_KEY_FILE: /keys/authority/admin.key
    volumes: [authority:/keys/authority:ro]

  # A primary alone, so the world is as safe as this one volume.
  postgres:
    <<: *logging
    image: postgres:17.6
    profiles: [postgres]
    restart: unless-stopped
    # The owner of its key.
    user: "65534:65534"
    depends_on:
      keygen: { condition: service_completed_successfully }
    entrypoint: [sh, -ec]
    command:
      - |
        [ -s "$$PGDATA/PG_VERSION" ] || initdb --username=marchland --pwfile=/keys/postgres/password --auth=scram-sha-256
        echo 'hostssl all all all scram-sha-256' >"$$PGDATA/pg_hba.conf"
        exec postgres -c listen_addresses='*' -c unix_socket_directories= \
            -c ssl=on -c ssl_cert_file=/keys/postgres/member.pem -c ssl_key_file=/keys/postgres/member.key
    environment:
      PGDATA: /var/lib/postgresql/data/world
    volumes: [data-postgres:/var/lib/postgresql/data, postgres:/keys/postgres:ro]

  # Jaeger and Prometheus ask for no key, so their ports stay on loopback whatever BIND is.
  jaeger:
    <<: *logging
    image: jaegertracing/jaeger:2.12.0
    restart: unless-stopped
    environment:
      JAEGER_LISTEN_HOST: 0.0.0.0
    ports: ["127.0.0.1:16686:16686"]

  prometheus:
    <<: *logging
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    # The owner of read.key.
    user: "65534:65534"
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    depends_on:
      keygen: { condition: service_completed_successfully }
    ports: ["127.0.0.1:9090:9090"]
    volumes: [./prometheus:/etc/prometheus:ro, metrics:/prometheus, reader:/keys/reader:ro]

volumes:
  authority:
  member:
  reader:
  store:
  postgres:
  data-1:
  data-2:
  data-3:
  data-postgres:
  metrics:
