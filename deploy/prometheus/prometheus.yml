global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: marchland-coordinator
    scheme: https
    tls_config: &tls
      ca_file: /keys/reader/ca.pem
      # Every member's certificate has this name, whatever its address.
      server_name: member.marchland.internal
    authorization: &key
      credentials_file: /keys/reader/read.key
    static_configs:
      - targets: [coordinator-1:7400, coordinator-2:7400, coordinator-3:7400]

  - job_name: marchland-node
    scheme: https
    tls_config: *tls
    authorization: *key
    dns_sd_configs:
      - { names: [node], type: A, port: 7410, refresh_interval: 5s }
