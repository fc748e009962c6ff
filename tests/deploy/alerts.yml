# For `promtool test rules`. A sample a minute.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 15s

tests:
  - name: one coordinator is cut off, and later all are
    interval: 1m
    input_series:
      - { series: 'marchland_raft_has_leader{instance="c1",group="store"}', values: 0x10 }
      - { series: 'marchland_raft_has_leader{instance="c2",group="store"}', values: 1x4 0x5 }
      - { series: 'marchland_raft_has_leader{instance="c2",group="directory"}', values: 1x10 }
    alert_rule_test:
      - { eval_time: 4m, alertname: MarchlandNoLeader, exp_alerts: [] }
      - { eval_time: 5m15s, alertname: MarchlandNoLeader, exp_alerts: [] }
      - eval_time: 6m
        alertname: MarchlandNoLeader
        exp_alerts:
          - exp_labels: { severity: critical, group: store }
            exp_annotations:
              summary: The store group has no leader, so the world is paused.

  - name: the database fails over, and later stays down
    interval: 15s
    input_series:
      - { series: 'marchland_database_failing{instance="c1"}', values: 0 1 1 0 1x5 }
    alert_rule_test:
      - { eval_time: 30s, alertname: MarchlandDatabaseFailing, exp_alerts: [] }
      - eval_time: 2m
        alertname: MarchlandDatabaseFailing
        exp_alerts:
          - exp_labels: { severity: critical, instance: c1 }
            exp_annotations:
              summary: The coordinator c1 cannot use the database.

  - name: a process restarts, and later stays down
    interval: 1m
    input_series:
      - { series: 'up{job="marchland-node",instance="a"}', values: 1 0 1 1 0x5 }
      - { series: 'up{job="other",instance="b"}', values: 0x10 }
    alert_rule_test:
      - { eval_time: 1m45s, alertname: MarchlandProcessDown, exp_alerts: [] }
      - eval_time: 7m
        alertname: MarchlandProcessDown
        exp_alerts:
          - exp_labels: { severity: warning, job: marchland-node, instance: a }
            exp_annotations:
              summary: Prometheus cannot scrape a.

  - name: regions wait briefly, and later for long
    interval: 1m
    input_series:
      - { series: 'marchland_regions{instance="c1",state="waiting"}', values: 0 2 0 0 2x5 }
      - { series: 'marchland_regions{instance="c1",state="running"}', values: 5x10 }
    alert_rule_test:
      - { eval_time: 1m45s, alertname: MarchlandRegionsWaiting, exp_alerts: [] }
      - eval_time: 6m
        alertname: MarchlandRegionsWaiting
        exp_alerts:
          - exp_labels: { severity: critical, state: waiting }
            exp_annotations:
              summary: Regions are stopped, as no node takes them.

  - name: a region is quarantined, and then retried
    interval: 1m
    input_series:
      - { series: 'marchland_regions{instance="c1",state="quarantined"}', values: 0 1 0 }
      - { series: 'marchland_regions{instance="c2",state="quarantined"}', values: 0 1 0 }
      - { series: 'marchland_regions{instance="c1",state="running"}', values: 5 4 5 }
    alert_rule_test:
      - eval_time: 1m
        alertname: MarchlandRegionQuarantined
        exp_alerts:
          - exp_labels: { severity: critical, state: quarantined }
            exp_annotations:
              summary: A region kept crashing, and is stopped.
      - { eval_time: 2m, alertname: MarchlandRegionQuarantined, exp_alerts: [] }

  - name: a few ticks overrun on one node, and many on another
    interval: 1m
    input_series:
      - { series: 'marchland_tick_overruns_total{instance="a"}', values: 0+10x10 }
      - { series: 'marchland_tick_overruns_total{instance="b"}', values: 0+600x10 }
    alert_rule_test:
      - { eval_time: 4m, alertname: MarchlandTickOverrun, exp_alerts: [] }
      - eval_time: 8m
        alertname: MarchlandTickOverrun
        exp_alerts:
          - exp_labels: { severity: warning, instance: b }
            exp_annotations:
              summary: Ticks on b take over 50 ms.

  - name: commits are quick on one node, and slow on another
    interval: 1m
    input_series:
      - { series: 'marchland_commit_lag_seconds{instance="a"}', values: 0.01x10 }
      - { series: 'marchland_commit_lag_seconds{instance="b"}', values: 0.8x10 }
    alert_rule_test:
      - { eval_time: 1m, alertname: MarchlandCommitLag, exp_alerts: [] }
      - eval_time: 3m
        alertname: MarchlandCommitLag
        exp_alerts:
          - exp_labels: { severity: warning, instance: b }
            exp_annotations:
              summary: Commits from b are slow, and its regions may pause.

  - name: a handoff waits out a failover, and a later one never arrives
    interval: 1m
    input_series:
      - { series: 'marchland_handoff_oldest_age_seconds{instance="c1"}', values: 4 4 4 40+60x5 }
      - { series: 'marchland_handoff_oldest_age_seconds{instance="c2"}', values: 0x10 }
    alert_rule_test:
      - { eval_time: 2m, alertname: MarchlandHandoffStuck, exp_alerts: [] }
      - eval_time: 5m
        alertname: MarchlandHandoffStuck
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: A teleport has not arrived.

  - name: a coordinator restarts, and later a lease expires
    interval: 1m
    input_series:
      - { series: 'marchland_lease_expiries_total{instance="c1"}', values: 3 3 0x2 1x20 }
      - { series: 'marchland_lease_expiries_total{instance="c2"}', values: 0x25 }
    alert_rule_test:
      - { eval_time: 4m, alertname: MarchlandLeaseExpired, exp_alerts: [] }
      - eval_time: 6m
        alertname: MarchlandLeaseExpired
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: A node lost its lease, and its regions restarted from their last commits.
      - { eval_time: 20m, alertname: MarchlandLeaseExpired, exp_alerts: [] }

  - name: one disk is half full, and another nearly full
    interval: 1m
    input_series:
      - { series: 'marchland_disk_available_bytes{instance="c1"}', values: 500x10 }
      - { series: 'marchland_disk_size_bytes{instance="c1"}', values: 1000x10 }
      - { series: 'marchland_disk_available_bytes{instance="c2"}', values: 100x10 }
      - { series: 'marchland_disk_size_bytes{instance="c2"}', values: 1000x10 }
    alert_rule_test:
      - { eval_time: 4m, alertname: MarchlandDiskFilling, exp_alerts: [] }
      - eval_time: 6m
        alertname: MarchlandDiskFilling
        exp_alerts:
          - exp_labels: { severity: warning, instance: c2 }
            exp_annotations:
              summary: The disk of c2 has under 20% left.

  - name: letters wait, then one is set aside, and a mailbox fills
    interval: 1m
    input_series:
      - { series: 'marchland_letters{instance="c1",state="waiting"}', values: 50x10 }
      - { series: 'marchland_letters{instance="c1",state="set_aside"}', values: 0 0 0 1x7 }
      - { series: 'marchland_mailboxes_full{instance="c1"}', values: 0 0 0 1x7 }
    alert_rule_test:
      - { eval_time: 2m, alertname: MarchlandLettersSetAside, exp_alerts: [] }
      - eval_time: 4m
        alertname: MarchlandLettersSetAside
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Messages are set aside, and will not run until they are retried.
      - { eval_time: 2m, alertname: MarchlandMailboxFull, exp_alerts: [] }
      - eval_time: 4m
        alertname: MarchlandMailboxFull
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: A mailbox is full, and refuses messages from the API.

  - name: one node holds a message back during a deploy, and another for good
    interval: 1m
    input_series:
      - { series: 'marchland_held_back{instance="a"}', values: 1 1 1 0x7 }
      - { series: 'marchland_held_back{instance="b"}', values: 1x10 }
    alert_rule_test:
      - { eval_time: 2m, alertname: MarchlandHeldBack, exp_alerts: [] }
      - eval_time: 6m
        alertname: MarchlandHeldBack
        exp_alerts:
          - exp_labels: { severity: warning, instance: b }
            exp_annotations:
              summary: Messages or entities are held back on b.

  - name: a node crashes and comes back, and later stays away
    interval: 1m
    input_series:
      - { series: 'marchland_nodes_lost{instance="c1"}', values: 0 1 0 0 1x5 }
    alert_rule_test:
      - { eval_time: 1m45s, alertname: MarchlandProcessDown, exp_alerts: [] }
      - eval_time: 7m
        alertname: MarchlandProcessDown
        exp_alerts:
          - exp_labels: { severity: warning, cause: lost }
            exp_annotations:
              summary: A node lost its lease, and has not come back.

  - name: a follower restarts, and later stays down
    interval: 1m
    input_series:
      - { series: 'marchland_coordinator_reachable{instance="c1",coordinator="3"}', values: 1 0 1 1 0x5 }
      - { series: 'marchland_coordinator_reachable{instance="c1",coordinator="2"}', values: 1x9 }
    alert_rule_test:
      - { eval_time: 1m45s, alertname: MarchlandCoordinatorUnreachable, exp_alerts: [] }
      - eval_time: 7m
        alertname: MarchlandCoordinatorUnreachable
        exp_alerts:
          - exp_labels: { severity: warning, coordinator: "3" }
            exp_annotations:
              summary: Coordinator 3 does not answer another.

  - name: a follower catches up, and later does not
    interval: 1m
    input_series:
      - { series: 'marchland_coordinator_lag_entries{instance="c1",coordinator="3"}', values: 90000 40000 3 50000x9 }
    alert_rule_test:
      - { eval_time: 5m, alertname: MarchlandCoordinatorLagging, exp_alerts: [] }
      - eval_time: 9m
        alertname: MarchlandCoordinatorLagging
        exp_alerts:
          - exp_labels: { severity: warning, coordinator: "3" }
            exp_annotations:
              summary: Coordinator 3 is far behind the others.

  - name: a node stalls for a second, and later runs at 4 ticks a second
    interval: 1m
    input_series:
      - { series: 'marchland_ticks_skipped_total{instance="a"}', values: 0 20 20 20 20+960x6 }
    alert_rule_test:
      - { eval_time: 4m, alertname: MarchlandTicksSkipped, exp_alerts: [] }
      - eval_time: 9m
        alertname: MarchlandTicksSkipped
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: Regions on a skip ticks, so the game runs slowly there.

  - name: a certificate has 14 days and 5 minutes left
    interval: 1m
    input_series:
      - { series: 'marchland_certificate_expiry_timestamp_seconds{instance="a",certificate="member"}', values: 1209900x9 }
    alert_rule_test:
      - { eval_time: 4m, alertname: MarchlandCertificateExpiring, exp_alerts: [] }
      - eval_time: 6m
        alertname: MarchlandCertificateExpiring
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, certificate: member }
            exp_annotations:
              summary: The member certificate of a runs out within 14 days.

  - name: backups stop after the first
    interval: 4m
    input_series:
      - { series: 'marchland_last_backup_timestamp_seconds{instance="c1"}', values: 0 240x450 }
      - { series: 'marchland_last_backup_timestamp_seconds{instance="c1",job="never"}', values: 0x450 }
    alert_rule_test:
      - { eval_time: 25h, alertname: MarchlandBackupOld, exp_alerts: [] }
      - eval_time: 27h
        alertname: MarchlandBackupOld
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The last backup is over 26 hours old.
