# Prometheus alert rules for covey. They expect one scrape job, named covey, for each fleet's
# coordinators. docs/monitoring.md says what to do about each.
groups:
  - name: covey
    rules:
      - alert: CoveyDown
        expr: up{job="covey"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The coordinator {{ $labels.instance }} does not answer."

      - alert: CoveyNoActiveCoordinator
        expr: max by (job) (covey_active) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Every coordinator is standing by."

      - alert: CoveyNoVoters
        expr: covey_voters == 0 and covey_active == 1 unless covey_wanted_voters == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No member can vote, so predictions fail."

      - alert: CoveyErrors
        expr: >-
          sum by (job, instance) (rate(covey_requests_total{status=~"5..|429"}[5m]))
          / sum by (job, instance) (rate(covey_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of predictions fail or are turned away."

      - alert: CoveyShortOfVoters
        expr: covey_voters > 0 and covey_voters < covey_wanted_voters
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Only {{ $value }} of the wanted members can vote."

      - alert: CoveyDegradedAnswers
        expr: rate(covey_degraded_answers_total[10m]) / rate(covey_member_runs_count[10m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of answers lack a member."

      - alert: CoveyDeviceOut
        expr: covey_devices{state=~"lost|failed|set_aside"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Devices in the state {{ $labels.state }}: {{ $value }}."

      - alert: CoveySlow
        expr: histogram_quantile(0.95, rate(covey_request_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One answer in twenty takes over a second."

      - alert: CoveyMemberDisagrees
        expr: >-
          sum without (agreed) (increase(covey_member_votes_total{agreed="false"}[1h]))
          / (sum without (agreed) (increase(covey_member_votes_total[1h])) > 100) > 0.4
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} is outvoted on {{ $value | humanizePercentage }} of inputs."

      - alert: CoveyDatabaseDown
        expr: covey_database_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The database does not answer, so nothing can be changed."

      - alert: CoveyPoolShortOfVoters
        expr: covey_pool_voters < covey_pool_wanted_voters
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "In the pool {{ $labels.pool }}, {{ $value }} of the wanted members can vote."

      - alert: CoveyDrift
        expr: >-
          increase(covey_pool_unfamiliar_answers_total[1h])
          / (increase(covey_pool_answers_total[1h]) > 50) > 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the inputs to {{ $labels.pool }} are unfamiliar."

      - alert: CoveyHistoryStopped
        expr: covey_pool_history_stopped == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The history of {{ $labels.pool }} is not being kept."

      - alert: CoveyCameraDown
        expr: covey_camera_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The camera {{ $labels.camera }} is offline."
