# promtool test rules alerts_test.yml
# Each alert fires for the one series that is at fault, and not for its neighbours.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="opserve",instance="bad"}', values: 1 0+0x40}
      - {series: 'up{job="opserve",instance="restarted"}', values: 1 1 1 1 0 0 1+0x40}
      - {series: 'up{job="other",instance="foreign"}', values: 0+0x40}
    alert_rule_test:
      - alertname: OpserveDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: opserve, instance: bad}
            exp_annotations: {summary: "bad does not answer scrapes."}
  - interval: 1m
    input_series:
      - {series: 'opserve_requests_total{job="opserve",instance="bad",code="OK"}', values: 0+95x40}
      - {series: 'opserve_requests_total{job="opserve",instance="bad",code="INTERNAL"}', values: 0+5x40}
      - {series: 'opserve_requests_total{job="opserve",instance="good",code="OK"}', values: 0+1000x40}
      - {series: 'opserve_requests_total{job="opserve",instance="good",code="INTERNAL"}', values: 0+1x40}
      - {series: 'opserve_requests_total{job="opserve",instance="good",code="INVALID_ARGUMENT"}', values: 0+500x40}
    alert_rule_test:
      - alertname: OpserveFailingCalls
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: opserve, instance: bad}
            exp_annotations: {summary: "bad fails over 1% of calls; its log has the causes."}
  - interval: 1m
    input_series:
      - {series: 'opserve_requests_total{job="opserve",instance="bad",code="OK"}', values: 0+90x40}
      - {series: 'opserve_requests_total{job="opserve",instance="bad",code="RESOURCE_EXHAUSTED"}', values: 0+10x40}
      - {series: 'opserve_requests_total{job="opserve",instance="good",code="OK"}', values: 0+99x40}
      - {series: 'opserve_requests_total{job="opserve",instance="good",code="DEADLINE_EXCEEDED"}', values: 0+1x40}
    alert_rule_test:
      - alertname: OpserveOverloaded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: opserve, instance: bad}
            exp_annotations: {summary: "bad refuses or outlasts over 5% of calls; add replicas or raise its limits."}
  - interval: 1m
    input_series:
      - {series: 'opserve_run_queue_seconds_bucket{job="opserve",instance="bad",model="slow",le="1"}', values: 0+90x40}
      - {series: 'opserve_run_queue_seconds_bucket{job="opserve",instance="bad",model="slow",le="2.5"}', values: 0+100x40}
      - {series: 'opserve_run_queue_seconds_bucket{job="opserve",instance="bad",model="slow",le="+Inf"}', values: 0+100x40}
      - {series: 'opserve_run_queue_seconds_bucket{job="opserve",instance="bad",model="quick",le="1"}', values: 0+100x40}
      - {series: 'opserve_run_queue_seconds_bucket{job="opserve",instance="bad",model="quick",le="2.5"}', values: 0+100x40}
      - {series: 'opserve_run_queue_seconds_bucket{job="opserve",instance="bad",model="quick",le="+Inf"}', values: 0+100x40}
    alert_rule_test:
      - alertname: OpserveLongQueue
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: opserve, model: slow}
            exp_annotations: {summary: "Over 1% of the runs of slow wait more than a second; add replicas."}
  - interval: 1m
    input_series:
      - {series: 'opserve_process_resident_memory_bytes{job="opserve",instance="bad"}', values: 95+0x40}
      - {series: 'opserve_memory_limit_bytes{job="opserve",instance="bad"}', values: 100+0x40}
      - {series: 'opserve_process_resident_memory_bytes{job="opserve",instance="good"}', values: 85+0x40}
      - {series: 'opserve_memory_limit_bytes{job="opserve",instance="good"}', values: 100+0x40}
    alert_rule_test:
      - alertname: OpserveMemoryNearlyFull
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: opserve, instance: bad}
            exp_annotations: {summary: "bad uses over 90% of --max-memory."}
  - interval: 1m
    input_series:
      - {series: 'opserve_autotune_cache_hits_total{job="opserve",instance="bad",family="matmul"}', values: 0+70x40}
      - {series: 'opserve_autotune_cache_misses_total{job="opserve",instance="bad",family="matmul",reason="new"}', values: 0+30x40}
      - {series: 'opserve_autotune_cache_hits_total{job="opserve",instance="good",family="matmul"}', values: 0+90x40}
      - {series: 'opserve_autotune_cache_misses_total{job="opserve",instance="good",family="matmul",reason="new"}', values: 0+10x40}
      - {series: 'opserve_autotune_cache_hits_total{job="opserve",instance="idle",family="matmul"}', values: 1+0x40}
      - {series: 'opserve_autotune_cache_misses_total{job="opserve",instance="idle",family="matmul",reason="new"}', values: 9+0x40}
    alert_rule_test:
      - alertname: OpserveLowHitRate
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: opserve, instance: bad}
            exp_annotations: {summary: "bad runs over 20% of tunable ops on a guess; see the misses by reason."}
  - interval: 1m
    input_series:
      - {series: 'opserve_autotune_failed_tactics_total{job="opserve",instance="bad"}', values: 0 0 0 1+0x40}
      - {series: 'opserve_autotune_failed_tactics_total{job="opserve",instance="good"}', values: 3+0x40}
    alert_rule_test:
      - alertname: OpserveWrongTactic
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: info, job: opserve, instance: bad}
            exp_annotations: {summary: "bad excluded a tactic that failed or gave a wrong result."}
  - interval: 1m
    input_series:
      - {series: 'opserve_autotune_store_errors_total{job="opserve",instance="bad"}', values: 0+1x40}
      - {series: 'opserve_autotune_store_errors_total{job="opserve",instance="good"}', values: 3+0x40}
    alert_rule_test:
      - alertname: OpserveCacheNotSaved
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: opserve, instance: bad}
            exp_annotations: {summary: "bad cannot read or write its cache; check the volume."}
  - interval: 1m
    input_series:
      - {series: 'opserve_shared_cache_connected{job="opserve",instance="bad"}', values: 0+0x40}
      - {series: 'opserve_shared_cache_connected{job="opserve",instance="good"}', values: 1+0x10 0+0x30}
    alert_rule_test:
      - alertname: OpserveSharedCacheLost
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: opserve, instance: bad}
            exp_annotations: {summary: "bad cannot reach the shared cache, and tunes alone."}
  - interval: 1m
    input_series:
      - {series: 'opserve_credentials_in_force{job="opserve",instance="bad",kind="tls"}', values: 0+0x40}
      - {series: 'opserve_credentials_in_force{job="opserve",instance="bad",kind="tokens"}', values: 1+0x40}
    alert_rule_test:
      - alertname: OpserveCredentialsBroken
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: opserve, instance: bad, kind: tls}
            exp_annotations: {summary: "bad keeps its older tls files in force, and would not start again."}
  - interval: 1m
    input_series:
      - {series: 'opserve_certificate_expiry_timestamp_seconds{job="opserve",instance="bad"}', values: 518400+0x40}
      - {series: 'opserve_certificate_expiry_timestamp_seconds{job="opserve",instance="good"}', values: 691200+0x40}
    alert_rule_test:
      - alertname: OpserveCertificateExpiring
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: opserve, instance: bad}
            exp_annotations: {summary: "The certificate of bad has less than a week left."}
