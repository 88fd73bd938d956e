# promtool test rules monitoring/alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a coordinator that stays away
    interval: 1m
    input_series:
      - series: 'up{job="covey", instance="c"}'
        values: 1 0 1 1 1 0x5
    alert_rule_test:
      - {alertname: CoveyDown, eval_time: 4m, exp_alerts: []}
      - alertname: CoveyDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: covey, instance: c, severity: critical}
            exp_annotations: {summary: "The coordinator c does not answer."}

  - name: nobody takes over
    interval: 1m
    input_series:
      - series: 'covey_active{job="covey", instance="c"}'
        values: 1x4 0x5
    alert_rule_test:
      - {alertname: CoveyNoActiveCoordinator, eval_time: 4m, exp_alerts: []}
      - alertname: CoveyNoActiveCoordinator
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: covey, severity: critical}
            exp_annotations: {summary: "Every coordinator is standing by."}

  - name: no voters matter only on the active coordinator
    interval: 1m
    input_series:
      - series: 'covey_active{job="covey", instance="c"}'
        values: 0x4 1x5
      - series: 'covey_voters{job="covey", instance="c"}'
        values: 0x10
    alert_rule_test:
      - {alertname: CoveyNoVoters, eval_time: 4m, exp_alerts: []}
      - alertname: CoveyNoVoters
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: covey, instance: c, severity: critical}
            exp_annotations: {summary: "No member can vote, so predictions fail."}

  - name: callers' own mistakes are no errors
    interval: 1m
    input_series:
      - series: 'covey_requests_total{job="covey", instance="c", status="200"}'
        values: 0+40x40
      - series: 'covey_requests_total{job="covey", instance="c", status="415"}'
        values: 0+40x40
      - series: 'covey_requests_total{job="covey", instance="c", status="503"}'
        values: 0x20 20+20x19
    alert_rule_test:
      - {alertname: CoveyErrors, eval_time: 19m, exp_alerts: []}
      - alertname: CoveyErrors
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: covey, instance: c, severity: critical}
            exp_annotations: {summary: "20% of predictions fail or are turned away."}

  - name: an ensemble that does not heal
    interval: 1m
    input_series:
      - series: 'covey_voters{job="covey", instance="c"}'
        values: 3 2 3x8 2x10
      - series: 'covey_wanted_voters{job="covey", instance="c"}'
        values: 3x21
    alert_rule_test:
      - {alertname: CoveyShortOfVoters, eval_time: 8m, exp_alerts: []}
      - alertname: CoveyShortOfVoters
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: covey, instance: c, severity: warning}
            exp_annotations: {summary: "Only 2 of the wanted members can vote."}

  - name: answers that keep lacking a member
    interval: 1m
    input_series:
      - series: 'covey_member_runs_count{job="covey", instance="c"}'
        values: 0+100x60
      - series: 'covey_degraded_answers_total{job="covey", instance="c"}'
        values: 0+1x29 54+25x30
    alert_rule_test:
      - {alertname: CoveyDegradedAnswers, eval_time: 28m, exp_alerts: []}
      - alertname: CoveyDegradedAnswers
        eval_time: 55m
        exp_alerts:
          - exp_labels: {job: covey, instance: c, severity: warning}
            exp_annotations: {summary: "25% of answers lack a member."}

  - name: a lost device, but not a drained one
    interval: 1m
    input_series:
      - series: 'covey_devices{job="covey", instance="c", state="drained"}'
        values: 1x40
      - series: 'covey_devices{job="covey", instance="c", state="lost"}'
        values: 0x19 1x20
    alert_rule_test:
      - {alertname: CoveyDeviceOut, eval_time: 30m, exp_alerts: []}
      - alertname: CoveyDeviceOut
        eval_time: 36m
        exp_alerts:
          - exp_labels: {job: covey, instance: c, state: lost, severity: warning}
            exp_annotations: {summary: "Devices in the state lost: 1."}

  - name: slow answers
    interval: 1m
    input_series:
      - series: 'covey_request_seconds_bucket{job="covey", instance="c", le="1.0"}'
        values: 0+100x20 2050+50x19
      - series: 'covey_request_seconds_bucket{job="covey", instance="c", le="2.5"}'
        values: 0+100x40
      - series: 'covey_request_seconds_bucket{job="covey", instance="c", le="+Inf"}'
        values: 0+100x40
    alert_rule_test:
      - {alertname: CoveySlow, eval_time: 19m, exp_alerts: []}
      - alertname: CoveySlow
        eval_time: 36m
        exp_alerts:
          - exp_labels: {job: covey, instance: c, severity: warning}
            exp_annotations: {summary: "One answer in twenty takes over a second."}

  - name: an outvoted member, once it has cast enough votes
    interval: 1m
    input_series:
      - series: 'covey_member_votes_total{job="covey", instance="c", member="m1", agreed="true"}'
        values: 0+1x90
      - series: 'covey_member_votes_total{job="covey", instance="c", member="m1", agreed="false"}'
        values: 0+1x90
      - series: 'covey_member_votes_total{job="covey", instance="c", member="m2", agreed="true"}'
        values: 0+9x90
      - series: 'covey_member_votes_total{job="covey", instance="c", member="m2", agreed="false"}'
        values: 0+1x90
    alert_rule_test:
      - {alertname: CoveyMemberDisagrees, eval_time: 40m, exp_alerts: []}
      - alertname: CoveyMemberDisagrees
        eval_time: 80m
        exp_alerts:
          - exp_labels: {job: covey, instance: c, member: m1, severity: warning}
            exp_annotations: {summary: "m1 is outvoted on 50% of inputs."}

  - name: a database that stays away
    interval: 1m
    input_series:
      - series: 'covey_database_up{job="covey", instance="c"}'
        values: 1 0 1 1 1 0x5
    alert_rule_test:
      - {alertname: CoveyDatabaseDown, eval_time: 4m, exp_alerts: []}
      - alertname: CoveyDatabaseDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: covey, instance: c, severity: warning}
            exp_annotations: {summary: "The database does not answer, so nothing can be changed."}

  - name: one pool drifts, loses its voters and stops its history; a quiet one proves nothing
    interval: 1m
    input_series:
      - {series: 'covey_pool_answers_total{pool="door"}', values: 0+20x200}
      - {series: 'covey_pool_unfamiliar_answers_total{pool="door"}', values: 0+1x99 100+10x100}
      - {series: 'covey_pool_answers_total{pool="quiet"}', values: 0+0.5x200}
      - {series: 'covey_pool_unfamiliar_answers_total{pool="quiet"}', values: 0+0.5x200}
      - {series: 'covey_pool_voters{pool="door"}', values: 2x99 0x100}
      - {series: 'covey_pool_wanted_voters{pool="door"}', values: 2x200}
      - {series: 'covey_pool_history_stopped{pool="door"}', values: 0x99 1x100}
    alert_rule_test:
      - {alertname: CoveyDrift, eval_time: 99m, exp_alerts: []}
      - {alertname: CoveyPoolShortOfVoters, eval_time: 99m, exp_alerts: []}
      - {alertname: CoveyHistoryStopped, eval_time: 99m, exp_alerts: []}
      - alertname: CoveyDrift
        eval_time: 190m
        exp_alerts:
          - exp_labels: {pool: door, severity: warning}
            exp_annotations: {summary: "50% of the inputs to door are unfamiliar."}
      - alertname: CoveyPoolShortOfVoters
        eval_time: 110m
        exp_alerts:
          - exp_labels: {pool: door, severity: warning}
            exp_annotations: {summary: "In the pool door, 0 of the wanted members can vote."}
      - alertname: CoveyHistoryStopped
        eval_time: 110m
        exp_alerts:
          - exp_labels: {pool: door, severity: warning}
            exp_annotations: {summary: "The history of door is not being kept."}

  - name: a camera that restarts is not down
    interval: 1m
    input_series:
      - series: 'covey_camera_up{camera="yard"}'
        values: 1 0 0 1 1 0x10
    alert_rule_test:
      - {alertname: CoveyCameraDown, eval_time: 8m, exp_alerts: []}
      - alertname: CoveyCameraDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {camera: yard, severity: warning}
            exp_annotations: {summary: "The camera yard is offline."}

  - name: a coordinator with no pool lacks no voters
    interval: 1m
    input_series:
      - {series: covey_active, values: 1x5}
      - {series: covey_voters, values: 0x5}
      - {series: covey_wanted_voters, values: 0x5}
    alert_rule_test:
      - {alertname: CoveyNoVoters, eval_time: 4m, exp_alerts: []}
