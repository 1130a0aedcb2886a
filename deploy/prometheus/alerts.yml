groups:
  - name: opserve
    rules:
      - alert: OpserveDown
        expr: up{job=~".*opserve.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      # A client's own mistakes, such as INVALID_ARGUMENT, are not counted.
      - alert: OpserveFailingCalls
        expr: |
          sum by (job, instance) (rate(opserve_requests_total{code=~"INTERNAL|UNKNOWN|DATA_LOSS"}[5m]))
            / sum by (job, instance) (rate(opserve_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails over 1% of calls; its log has the causes."

      - alert: OpserveOverloaded
        expr: |
          sum by (job, instance) (rate(opserve_requests_total{code=~"RESOURCE_EXHAUSTED|DEADLINE_EXCEEDED"}[5m]))
            / sum by (job, instance) (rate(opserve_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses or outlasts over 5% of calls; add replicas or raise its limits."

      - alert: OpserveLongQueue
        expr: |
          histogram_quantile(0.99, sum by (job, model, le) (rate(opserve_run_queue_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the runs of {{ $labels.model }} wait more than a second; add replicas."

      - alert: OpserveMemoryNearlyFull
        expr: opserve_process_resident_memory_bytes / opserve_memory_limit_bytes > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses over 90% of --max-memory."

      - alert: OpserveLowHitRate
        expr: |
          sum by (job, instance) (rate(opserve_autotune_cache_hits_total[10m]))
            / (sum by (job, instance) (rate(opserve_autotune_cache_hits_total[10m]))
               + sum by (job, instance) (rate(opserve_autotune_cache_misses_total[10m]))) < 0.8
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs over 20% of tunable ops on a guess; see the misses by reason."

      - alert: OpserveWrongTactic
        expr: increase(opserve_autotune_failed_tactics_total[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} excluded a tactic that failed or gave a wrong result."

      - alert: OpserveCacheNotSaved
        expr: increase(opserve_autotune_store_errors_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read or write its cache; check the volume."

      - alert: OpserveSharedCacheLost
        expr: opserve_shared_cache_connected == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the shared cache, and tunes alone."

      - alert: OpserveCredentialsBroken
        expr: opserve_credentials_in_force == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} keeps its older {{ $labels.kind }} files in force, and would not start again."

      - alert: OpserveCertificateExpiring
        expr: opserve_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} has less than a week left."
