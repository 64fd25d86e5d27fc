# Pools of one name count as one pool, over all the servers of a job.
groups:
  - name: tpool
    rules:
      - alert: TPoolUnavailable
        expr: sum by (job, pool) (tpool_available) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Pool {{ $labels.pool }} is full or closed on every server.

      # A drain rejects on purpose, with the reason "closed".
      - alert: TPoolRefusing
        expr: |
          (
            sum by (job, pool) (rate(tpool_rejected_total{reason!="closed"}[2m]))
            + sum by (job, pool) (rate(tpool_timed_out_total[2m]))
          ) / sum by (job, pool) (rate(tpool_arrived_total[2m])) > 0.01
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: >-
            Pool {{ $labels.pool }} refuses {{ $value | humanizePercentage }}
            of its requests.

      - alert: TPoolLongWaits
        expr: |
          histogram_quantile(0.95,
            sum by (job, pool, le) (rate(tpool_wait_seconds_bucket[2m])))
          > min by (job, pool) (tpool_queue_timeout_seconds) / 2
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            In pool {{ $labels.pool }}, one request in twenty waits
            {{ $value | humanizeDuration }}, over half of TPoolQueueTimeout.

      - alert: TPoolStuck
        expr: sum by (job, pool) (tpool_stuck) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: >-
            Pool {{ $labels.pool }} has {{ $value }} handlers past
            TPoolStuckTime. /tpool-status lists them.

      - alert: TPoolRequestsLost
        expr: sum by (job, pool) (increase(tpool_lost_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: A child died with requests of pool {{ $labels.pool }}.

      - alert: TPoolScrapeFailing
        expr: up{job="tpool"} == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.instance }} gives no metrics, so the other alerts leave
            it out.
