# Prometheus rules. They expect the jobs stallwatch-watchdog and stallwatch-webhook; the chart puts in its own names.
# Only the leader exports the watchdog's gauges, so each rule takes a sum or a maximum over the replicas.
# An alert that is not about one team's steps has stallwatch's own namespace, which the chart puts in too.
groups:
  - name: stallwatch
    rules:
      - alert: StallwatchWatchdogDown
        expr: absent(stallwatch_leader{job="stallwatch-watchdog"} == 1)
        for: 10m
        labels: { severity: critical, namespace: stallwatch }
        annotations:
          summary: No stallwatch watchdog is at work, so stalled steps wait for ever.
          runbook: docs/operating.md#stallwatchwatchdogdown
          runbook_url: docs/operating.md#stallwatchwatchdogdown

      - alert: StallwatchWatchdogStale
        expr: max by (job) (stallwatch_watch_age_seconds{job="stallwatch-watchdog"}) > 300
        for: 5m
        labels: { severity: critical, namespace: stallwatch }
        annotations:
          summary: The stallwatch watchdog has lost sight of the cluster.
          runbook: docs/operating.md#stallwatchwatchdogstale
          runbook_url: docs/operating.md#stallwatchwatchdogstale

      # Not "confirming": Argo may have nothing to do for hours, in a suspended workflow for one.
      - alert: StallwatchEnforcementStuck
        expr: max by (job) (stallwatch_oldest_enforcement_seconds{job="stallwatch-watchdog", state="failing"}) > 600
        for: 5m
        labels: { severity: critical, namespace: stallwatch }
        annotations:
          summary: stallwatch began to fail a step and cannot finish.
          runbook: docs/operating.md#stallwatchenforcementstuck
          runbook_url: docs/operating.md#stallwatchenforcementstuck

      - alert: StallwatchBreakerOpen
        expr: max by (job) (stallwatch_held_steps{job="stallwatch-watchdog", reason="outage"}) > 0
        for: 5m
        labels: { severity: warning, namespace: stallwatch }
        annotations:
          summary: "{{ $value }} workflow steps share one fault, which looks like an outage."
          runbook: docs/operating.md#stallwatchbreakeropen
          runbook_url: docs/operating.md#stallwatchbreakeropen

      # In this and the next, a series begins at its first count, which increase() alone would miss.
      - alert: StallwatchStepsNotFailed
        expr: |
          sum by (job, namespace) (
            increase(stallwatch_blocked_total{job="stallwatch-watchdog"}[30m]) > 0
            or
            (
              stallwatch_blocked_total{job="stallwatch-watchdog"}
              unless last_over_time(stallwatch_blocked_total{job="stallwatch-watchdog"}[1d] offset 30m)
            )
          )
        labels: { severity: warning }
        annotations:
          summary: "stallwatch could not fail a step that was due in {{ $labels.namespace }}."
          runbook: docs/operating.md#stallwatchstepsnotfailed
          runbook_url: docs/operating.md#stallwatchstepsnotfailed

      - alert: StallwatchHealsBlocked
        expr: |
          sum by (job, namespace, cure) (
            increase(stallwatch_heals_blocked_total{job="stallwatch-watchdog"}[30m]) > 0
            or
            (
              stallwatch_heals_blocked_total{job="stallwatch-watchdog"}
              unless last_over_time(stallwatch_heals_blocked_total{job="stallwatch-watchdog"}[1d] offset 30m)
            )
          )
        labels: { severity: warning }
        annotations:
          summary: "stallwatch could not apply the cure {{ $labels.cure }} to a step in {{ $labels.namespace }}."
          runbook: docs/operating.md#stallwatchhealsblocked
          runbook_url: docs/operating.md#stallwatchhealsblocked

      # The watchdog exports this only for a node that three or more steps have left in the last hour.
      - alert: StallwatchStepsMovedOffNode
        expr: max by (job, node) (stallwatch_moved_off_steps{job="stallwatch-watchdog"}) > 0
        labels: { severity: warning, namespace: stallwatch }
        annotations:
          summary: "{{ $value }} workflow steps could not start on the Kubernetes node {{ $labels.node }}, and were moved."
          runbook: docs/operating.md#stallwatchstepsmovedoffnode
          runbook_url: docs/operating.md#stallwatchstepsmovedoffnode

      - alert: StallwatchStepsShed
        expr: max by (job, namespace) (stallwatch_shedding{job="stallwatch-watchdog"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "stallwatch has no memory for some of the waiting steps in {{ $labels.namespace }}, and is not following them."
          runbook: docs/operating.md#stallwatchstepsshed
          runbook_url: docs/operating.md#stallwatchstepsshed

      # The chart puts monitoring.prometheusRule.longWait in place of these seconds.
      - alert: StallwatchLongWait
        expr: max by (job, namespace, cause) (stallwatch_oldest_wait_seconds{job="stallwatch-watchdog", will_end="false"}) > 7200
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A workflow in {{ $labels.namespace }} has waited {{ $value | humanizeDuration }} ({{ $labels.cause }}), and stallwatch will not end that."
          runbook: docs/operating.md#stallwatchlongwait
          runbook_url: docs/operating.md#stallwatchlongwait

      - alert: StallwatchLeftPaused
        expr: max by (job) (stallwatch_held_steps{job="stallwatch-watchdog", reason="paused"}) > 0
        for: 12h
        labels: { severity: warning, namespace: stallwatch }
        annotations:
          summary: A stallwatch pause has been holding steps for 12 hours.
          runbook: docs/operating.md#stallwatchleftpaused
          runbook_url: docs/operating.md#stallwatchleftpaused

      - alert: StallwatchWebhookDown
        expr: absent(up{job="stallwatch-webhook"} == 1)
        for: 15m
        labels: { severity: warning, namespace: stallwatch }
        annotations:
          summary: No stallwatch webhook is running, so overrides go unchecked and pods unstamped.
          runbook: docs/operating.md#stallwatchwebhookdown
          runbook_url: docs/operating.md#stallwatchwebhookdown

      - alert: StallwatchPodsUnstamped
        expr: sum by (job) (increase(stallwatch_unstamped_pods_total{job="stallwatch-watchdog"}[15m])) > 0
        for: 30m
        labels: { severity: warning, namespace: stallwatch }
        annotations:
          summary: Workflow pods keep being admitted without stallwatch's stamp.
          runbook: docs/operating.md#stallwatchpodsunstamped
          runbook_url: docs/operating.md#stallwatchpodsunstamped

      - alert: StallwatchCertificateExpiring
        expr: min by (job) (stallwatch_certificate_expiry_timestamp_seconds{job="stallwatch-webhook"}) - time() < 7 * 86400
        for: 1h
        labels: { severity: warning, namespace: stallwatch }
        annotations:
          summary: The stallwatch webhook's certificate has less than a week left.
          runbook: docs/operating.md#stallwatchcertificateexpiring
          runbook_url: docs/operating.md#stallwatchcertificateexpiring

      - alert: StallwatchPolicyInvalid
        expr: min(stallwatch_policy_valid{job=~"stallwatch-watchdog|stallwatch-webhook"}) == 0
        for: 10m
        labels: { severity: warning, namespace: stallwatch }
        annotations:
          summary: The stallwatch policy file is bad, and a pod that restarts will not come up.
          runbook: docs/operating.md#stallwatchpolicyinvalid
          runbook_url: docs/operating.md#stallwatchpolicyinvalid
