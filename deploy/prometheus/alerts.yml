groups:
  - name: marchland
    rules:
      - alert: MarchlandNoLeader
        expr: max without (instance, pod) (marchland_raft_has_leader) == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: The {{ $labels.group }} group has no leader, so the world is paused.

      - alert: MarchlandDatabaseFailing
        expr: marchland_database_failing > 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: The coordinator {{ $labels.instance }} cannot use the database.

      - alert: MarchlandProcessDown
        expr: up{job=~"marchland-.+"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Prometheus cannot scrape {{ $labels.instance }}.

      - alert: MarchlandRegionsWaiting
        expr: max without (instance, pod) (marchland_regions{state="waiting"}) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Regions are stopped, as no node takes them.

      - alert: MarchlandRegionQuarantined
        expr: max without (instance, pod) (marchland_regions{state="quarantined"}) > 0
        labels: { severity: critical }
        annotations:
          summary: A region kept crashing, and is stopped.

      - alert: MarchlandLettersSetAside
        expr: max without (instance, pod, state) (marchland_letters{state="set_aside"}) > 0
        labels: { severity: warning }
        annotations:
          summary: Messages are set aside, and will not run until they are retried.

      - alert: MarchlandHeldBack
        expr: marchland_held_back > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Messages or entities are held back on {{ $labels.instance }}.

      - alert: MarchlandMailboxFull
        expr: max without (instance, pod) (marchland_mailboxes_full) > 0
        labels: { severity: warning }
        annotations:
          summary: A mailbox is full, and refuses messages from the API.

      # A rate, not a share of all ticks, in which many quiet regions would hide one that is slow.
      - alert: MarchlandTickOverrun
        expr: rate(marchland_tick_overruns_total[2m]) > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Ticks on {{ $labels.instance }} take over 50 ms.

      - alert: MarchlandCommitLag
        expr: avg_over_time(marchland_commit_lag_seconds[2m]) > 0.25
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Commits from {{ $labels.instance }} are slow, and its regions may pause.

      - alert: MarchlandHandoffStuck
        expr: max without (instance, pod) (marchland_handoff_oldest_age_seconds) > 30
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: A teleport has not arrived.

      - alert: MarchlandLeaseExpired
        expr: sum without (instance, pod) (increase(marchland_lease_expiries_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A node lost its lease, and its regions restarted from their last commits.

      - alert: MarchlandDiskFilling
        expr: marchland_disk_available_bytes / marchland_disk_size_bytes < 0.2
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The disk of {{ $labels.instance }} has under 20% left.

      # A node that is gone for good leaves DNS, and with it `up`.
      - alert: MarchlandProcessDown
        expr: max without (instance, pod) (marchland_nodes_lost) > 0
        for: 2m
        labels: { severity: warning, cause: lost }
        annotations:
          summary: A node lost its lease, and has not come back.

      - alert: MarchlandCoordinatorUnreachable
        expr: min without (instance, pod) (marchland_coordinator_reachable) == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Coordinator {{ $labels.coordinator }} does not answer another.

      - alert: MarchlandCoordinatorLagging
        expr: min without (instance, pod) (marchland_coordinator_lag_entries) > 10000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Coordinator {{ $labels.coordinator }} is far behind the others.

      - alert: MarchlandTicksSkipped
        expr: rate(marchland_ticks_skipped_total[2m]) > 2
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Regions on {{ $labels.instance }} skip ticks, so the game runs slowly there.

      - alert: MarchlandCertificateExpiring
        expr: marchland_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.certificate }} certificate of {{ $labels.instance }} runs out within 14 days.

      # A cluster that has never been backed up has 0, and may be backed up through its database.
      - alert: MarchlandBackupOld
        expr: time() - (max without (instance, pod) (marchland_last_backup_timestamp_seconds) > 0) > 26 * 3600
        labels: { severity: warning }
        annotations:
          summary: The last backup is over 26 hours old.
