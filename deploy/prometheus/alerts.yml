# Alerts for stream-lr. docs/monitoring.md says what to do about each; alerts.test.yml holds their cases.
# They group by model and shard, not by instance, so that a failover neither hides nor repeats one.
groups:
  - name: stream-lr-learning
    rules:
      # A shock that passes within the minute needs nobody.
      - alert: StreamLRHeld
        expr: max by (model, shard, why) (stream_lr_held_models) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} model(s) of {{ $labels.model }} are held, and serve frozen coefficients ({{ $labels.why }}, shard {{ $labels.shard }})."
          runbook: docs/monitoring.md#streamlrheld

      # The count of changes is saved state, and on a fast stream the verdict passes between two scrapes.
      # The first clause compares with the count 15 minutes ago, or before an outage, or 0 for a new model.
      # The second catches growth after --reset, when the old count is the higher one.
      - alert: StreamLRChanged
        expr: |
          max by (model, shard) (stream_lr_drift_changes_total) > (
            max by (model, shard) (last_over_time(stream_lr_drift_changes_total[1d] offset 15m))
            or 0 * max by (model, shard) (stream_lr_drift_changes_total)
          )
          or
          max by (model, shard) (stream_lr_drift_changes_total)
            > min by (model, shard) (min_over_time(stream_lr_drift_changes_total[15m]))
        labels: {severity: warning}
        annotations:
          summary: "The relationship that {{ $labels.model }} learns has changed (shard {{ $labels.shard }})."
          runbook: docs/monitoring.md#streamlrchanged

      # This count starts at 0 on each instance. The second clause sees a rise before the first scrape.
      - alert: StreamLRCostRisen
        expr: |
          sum by (model, shard) (
            increase(stream_lr_cost_rises_total[15m]) > 0
            or (stream_lr_cost_rises_total > 0 unless stream_lr_cost_rises_total offset 15m)
          )
        labels: {severity: warning}
        annotations:
          summary: "The cost of {{ $labels.model }} has risen (shard {{ $labels.shard }})."
          runbook: docs/monitoring.md#streamlrcostrisen

      - alert: StreamLRLagging
        expr: max by (model, shard) (stream_lr_drift_verdict{verdict="lagging"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} model(s) of {{ $labels.model }} serve a fit clearly worse than the exact one."
          runbook: docs/monitoring.md#streamlrlagging

      # The same two clauses as StreamLRChanged: a rate that is too large diverges in the first second.
      - alert: StreamLRDiverging
        expr: |
          max by (model, shard) (stream_lr_rollbacks_total) > (
            max by (model, shard) (last_over_time(stream_lr_rollbacks_total[1d] offset 15m))
            or 0 * max by (model, shard) (stream_lr_rollbacks_total)
          )
          or
          max by (model, shard) (stream_lr_rollbacks_total)
            > min by (model, shard) (min_over_time(stream_lr_rollbacks_total[15m]))
        labels: {severity: warning}
        annotations:
          summary: "A gradient fit of {{ $labels.model }} diverged and was rolled back (shard {{ $labels.shard }})."
          runbook: docs/monitoring.md#streamlrdiverging

      - alert: StreamLRWorseThanMean
        expr: max by (model, shard) (stream_lr_worse_than_mean_models) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} model(s) of {{ $labels.model }} predict worse than the running mean."
          runbook: docs/monitoring.md#streamlrworsethanmean

      - alert: StreamLRStale
        expr: max by (model, shard) (stream_lr_stale_models) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Readers of {{ $value }} model(s) of {{ $labels.model }} pay well above the reported cost."
          runbook: docs/monitoring.md#streamlrstale

      # The last point allows for chance, where few rows are meant to fall outside.
      - alert: StreamLRIntervalsMiss
        expr: |
          max by (model, shard) (stream_lr_interval_coverage)
            < 1 - 2 * (1 - max by (model, shard) (stream_lr_interval_level)) - 0.01
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The intervals of {{ $labels.model }} cover only {{ $value | humanizePercentage }} of its rows (shard {{ $labels.shard }})."
          runbook: docs/monitoring.md#streamlrintervalsmiss

  - name: stream-lr-labels
    rules:
      - record: model_shard:stream_lr_expired:ratio_rate15m
        expr: |
          sum by (model, shard) (rate(stream_lr_expired_rows_total[15m])) / (
            sum by (model, shard) (rate(stream_lr_expired_rows_total[15m]))
            + sum by (model, shard) (rate(stream_lr_joined_rows_total[15m]))
          )

      # Some labels never come, as for a cancelled order.
      - alert: StreamLRManyExpired
        expr: model_shard:stream_lr_expired:ratio_rate15m > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the rows of {{ $labels.model }} expire without a label (shard {{ $labels.shard }})."
          runbook: docs/monitoring.md#streamlrmanyexpired

      # Delays vary, so with a mean of half the timeout the slowest labels are about to miss their rows.
      - alert: StreamLRLabelsLate
        expr: |
          max by (model, shard) (stream_lr_label_delay_seconds)
            > on (model) group_left 0.5 * min by (model) (stream_lr_label_timeout_seconds)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The labels of {{ $labels.model }} take {{ $value | humanizeDuration }}, over half of --label-timeout (shard {{ $labels.shard }})."
          runbook: docs/monitoring.md#streamlrlabelslate

      - alert: StreamLRManyWaiting
        expr: |
          max by (model, shard) (stream_lr_waiting_rows)
            > on (model) group_left 0.8 * min by (model) (stream_lr_max_waiting_rows)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} rows of {{ $labels.model }} wait for labels, near --max-waiting (shard {{ $labels.shard }})."
          runbook: docs/monitoring.md#streamlrmanywaiting

      # The same two clauses as StreamLRChanged: a backlog can overflow before the first scrape.
      - alert: StreamLRWaitingOverflow
        expr: |
          max by (model, shard) (stream_lr_expired_rows_total{cause="max_waiting"}) > (
            max by (model, shard) (last_over_time(stream_lr_expired_rows_total{cause="max_waiting"}[1d] offset 15m))
            or 0 * max by (model, shard) (stream_lr_expired_rows_total{cause="max_waiting"})
          )
          or
          max by (model, shard) (stream_lr_expired_rows_total{cause="max_waiting"})
            > min by (model, shard) (min_over_time(stream_lr_expired_rows_total{cause="max_waiting"}[15m]))
        labels: {severity: critical}
        annotations:
          summary: "Rows of {{ $labels.model }} expire early, past --max-waiting (shard {{ $labels.shard }})."
          runbook: docs/monitoring.md#streamlrwaitingoverflow

  - name: stream-lr-pipeline
    rules:
      - record: model_shard:stream_lr_consumer_lag_records:sum
        expr: sum by (model, shard) (max by (model, shard, topic, partition) (stream_lr_consumer_lag_records))

      # Rows that expire have an alert of their own.
      - record: model_shard:stream_lr_rejected:rate5m
        expr: sum by (model, shard) (rate(stream_lr_rejected_total{reason!="expired"}[5m]))

      # Every row that was dealt with: scored or learned, whichever is more, skipped or rejected.
      - record: model_shard:stream_lr_rows:rate5m
        expr: |
          sum by (model, shard) (
            (
              rate(stream_lr_predictions_total[5m]) > rate(stream_lr_samples_total[5m])
              or rate(stream_lr_samples_total[5m])
            )
            + rate(stream_lr_skipped_total[5m])
          )
          + model_shard:stream_lr_rejected:rate5m

      - alert: StreamLRStalled
        expr: model_shard:stream_lr_consumer_lag_records:sum > 0 unless model_shard:stream_lr_rows:rate5m > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }} reads nothing while {{ $value }} records wait (shard {{ $labels.shard }})."
          runbook: docs/monitoring.md#streamlrstalled

      # A large lag that shrinks is a backlog being worked off; one that jitters does not grow for ten minutes.
      - alert: StreamLRFallingBehind
        expr: |
          model_shard:stream_lr_consumer_lag_records:sum > 10000
          and model_shard:stream_lr_consumer_lag_records:sum
            > model_shard:stream_lr_consumer_lag_records:sum offset 5m
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} is {{ $value | humanize }} records behind, and the lag grows (shard {{ $labels.shard }})."
          runbook: docs/monitoring.md#streamlrfallingbehind

      - alert: StreamLRManyRejections
        expr: model_shard:stream_lr_rejected:rate5m / model_shard:stream_lr_rows:rate5m > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} rejects {{ $value | humanizePercentage }} of its rows (shard {{ $labels.shard }})."
          runbook: docs/monitoring.md#streamlrmanyrejections

      - alert: StreamLRSplitKeys
        expr: max by (model) (stream_lr_split_keys) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} key(s) of {{ $labels.model }} are learned in more than one shard."
          runbook: docs/monitoring.md#streamlrsplitkeys

      # A shard that was there within the hour and is gone, or instances that have never owned one.
      - alert: StreamLRUnowned
        expr: |
          group by (model) (
            group by (model, shard) (last_over_time(stream_lr_samples_total[1h]))
            unless group by (model, shard) (stream_lr_samples_total)
          )
          or (group by (model) (stream_lr_healthy) unless group by (model) (stream_lr_samples_total))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No instance is learning a shard of {{ $labels.model }}."
          runbook: docs/monitoring.md#streamlrunowned

      - alert: StreamLRDown
        expr: up{job="stream-lr"} == 0 or stream_lr_healthy == 0 or absent(up{job="stream-lr"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'stream-lr is down or stuck on {{ or $labels.instance "every instance" }}.'
          runbook: docs/monitoring.md#streamlrdown
