# promtool test rules deploy/prometheus/alerts.test.yml
# A case without exp_alerts expects silence.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a change fires for 15 minutes, and old changes do not
    interval: 1m
    input_series:
      - {series: 'stream_lr_drift_changes_total{model="prices",shard="0",instance="a"}', values: 2x29 3x30}
    alert_rule_test:
      - {alertname: StreamLRChanged, eval_time: 29m}
      - alertname: StreamLRChanged
        eval_time: 30m
        exp_alerts: &changed
          - exp_labels: &warning {severity: warning, model: prices, shard: "0"}
            exp_annotations:
              summary: The relationship that prices learns has changed (shard 0).
              runbook: docs/monitoring.md#streamlrchanged
      - {alertname: StreamLRChanged, eval_time: 44m, exp_alerts: *changed}
      - {alertname: StreamLRChanged, eval_time: 46m}

  - name: a failover is not a change
    interval: 1m
    input_series:
      - {series: 'stream_lr_drift_changes_total{model="prices",shard="0",instance="a"}', values: 2x29 stale}
      - {series: 'stream_lr_drift_changes_total{model="prices",shard="0",instance="b"}', values: _x31 2x20}
    alert_rule_test:
      - {alertname: StreamLRChanged, eval_time: 32m}
      - {alertname: StreamLRChanged, eval_time: 50m}

  - name: a change in the backlog of a long outage fires
    interval: 1m
    input_series:
      - {series: 'stream_lr_drift_changes_total{model="prices",shard="0",instance="a"}', values: 2x29 stale}
      - {series: 'stream_lr_drift_changes_total{model="prices",shard="0",instance="b"}', values: _x90 3x20}
    alert_rule_test:
      - {alertname: StreamLRChanged, eval_time: 89m}
      - {alertname: StreamLRChanged, eval_time: 90m, exp_alerts: *changed}
      - {alertname: StreamLRChanged, eval_time: 106m}

  - name: a reset is not a change, but the first change after it is
    interval: 1m
    input_series:
      - {series: 'stream_lr_drift_changes_total{model="prices",shard="0",instance="a"}', values: 7x29 0x4 1x9}
    alert_rule_test:
      - {alertname: StreamLRChanged, eval_time: 34m}
      - {alertname: StreamLRChanged, eval_time: 35m, exp_alerts: *changed}

  - name: a rise in cost fires, and a restart does not
    interval: 1m
    input_series:
      - {series: 'stream_lr_cost_rises_total{model="prices",shard="0",instance="a"}', values: 0x19 1x29 0x20}
    alert_rule_test:
      - {alertname: StreamLRCostRisen, eval_time: 19m}
      - alertname: StreamLRCostRisen
        eval_time: 20m
        exp_alerts: &risen
          - exp_labels: *warning
            exp_annotations:
              summary: The cost of prices has risen (shard 0).
              runbook: docs/monitoring.md#streamlrcostrisen
      - {alertname: StreamLRCostRisen, eval_time: 36m}
      - {alertname: StreamLRCostRisen, eval_time: 52m}

  - name: a rise in cost before the first scrape fires
    interval: 1m
    input_series:
      - {series: 'stream_lr_cost_rises_total{model="prices",shard="0",instance="a"}', values: _x5 1x30}
    alert_rule_test:
      - {alertname: StreamLRCostRisen, eval_time: 5m, exp_alerts: *risen}
      - {alertname: StreamLRCostRisen, eval_time: 21m}

  - name: a hold fires until it ends, through a failover, and a brief one does not
    interval: 1m
    input_series:
      - {series: 'stream_lr_held_models{model="prices",shard="0",instance="a",why="order"}', values: 0x19 stale}
      - {series: 'stream_lr_held_models{model="prices",shard="0",instance="a",why="shock"}', values: 0x4 1 0x3 2x9 stale}
      - {series: 'stream_lr_held_models{model="prices",shard="0",instance="b",why="shock"}', values: _x19 2x10 0x9}
    alert_rule_test:
      - {alertname: StreamLRHeld, eval_time: 5m}
      - {alertname: StreamLRHeld, eval_time: 6m}
      - alertname: StreamLRHeld
        eval_time: 11m
        exp_alerts: &held
          - exp_labels: {severity: warning, model: prices, shard: "0", why: shock}
            exp_annotations:
              summary: 2 model(s) of prices are held, and serve frozen coefficients (shock, shard 0).
              runbook: docs/monitoring.md#streamlrheld
      - {alertname: StreamLRHeld, eval_time: 20m, exp_alerts: *held}
      - {alertname: StreamLRHeld, eval_time: 30m}

  - name: lagging fires when it lasts
    interval: 1m
    input_series:
      - {series: 'stream_lr_drift_verdict{model="prices",shard="0",verdict="lagging"}', values: 1x9 0x9 2x20}
      - {series: 'stream_lr_drift_verdict{model="prices",shard="0",verdict="steady"}', values: 9998x40}
    alert_rule_test:
      - {alertname: StreamLRLagging, eval_time: 34m}
      - alertname: StreamLRLagging
        eval_time: 35m
        exp_alerts:
          - exp_labels: *warning
            exp_annotations:
              summary: 2 model(s) of prices serve a fit clearly worse than the exact one.
              runbook: docs/monitoring.md#streamlrlagging

  - name: stale coefficients fire when they last
    interval: 1m
    input_series:
      - {series: 'stream_lr_stale_models{model="prices",shard="0"}', values: 1x9 0x9 3x20 0x5}
    alert_rule_test:
      - {alertname: StreamLRStale, eval_time: 34m}
      - alertname: StreamLRStale
        eval_time: 35m
        exp_alerts:
          - exp_labels: *warning
            exp_annotations:
              summary: Readers of 3 model(s) of prices pay well above the reported cost.
              runbook: docs/monitoring.md#streamlrstale
      - {alertname: StreamLRStale, eval_time: 42m}

  - name: a rollback fires
    interval: 1m
    input_series:
      - {series: 'stream_lr_rollbacks_total{model="prices",shard="0",instance="a"}', values: 0x19 1x30}
    alert_rule_test:
      - {alertname: StreamLRDiverging, eval_time: 19m}
      - alertname: StreamLRDiverging
        eval_time: 20m
        exp_alerts: &diverging
          - exp_labels: *warning
            exp_annotations:
              summary: A gradient fit of prices diverged and was rolled back (shard 0).
              runbook: docs/monitoring.md#streamlrdiverging
      - {alertname: StreamLRDiverging, eval_time: 36m}

  - name: rollbacks before the first scrape fire, and so does one after a reset
    interval: 1m
    input_series:
      - {series: 'stream_lr_rollbacks_total{model="prices",shard="0",instance="a"}', values: _x5 4x24 0x2 1x9}
    alert_rule_test:
      - {alertname: StreamLRDiverging, eval_time: 5m, exp_alerts: *diverging}
      - {alertname: StreamLRDiverging, eval_time: 32m}
      - {alertname: StreamLRDiverging, eval_time: 33m, exp_alerts: *diverging}

  - name: worse than the mean fires when it lasts
    interval: 1m
    input_series:
      - {series: 'stream_lr_worse_than_mean_models{model="prices",shard="0"}', values: 0x19 1x20}
    alert_rule_test:
      - {alertname: StreamLRWorseThanMean, eval_time: 34m}
      - alertname: StreamLRWorseThanMean
        eval_time: 35m
        exp_alerts:
          - exp_labels: *warning
            exp_annotations:
              summary: 1 model(s) of prices predict worse than the running mean.
              runbook: docs/monitoring.md#streamlrworsethanmean

  - name: intervals fire when they miss twice as often as they should
    interval: 1m
    input_series:
      - {series: 'stream_lr_interval_coverage{model="prices",shard="0"}', values: 0.9x9 0.75x30}
      - {series: 'stream_lr_interval_level{model="prices",shard="0"}', values: 0.9x40}
      - {series: 'stream_lr_interval_coverage{model="other",shard="0"}', values: 0.995x40}
      - {series: 'stream_lr_interval_level{model="other",shard="0"}', values: 0.999x40}
    alert_rule_test:
      - {alertname: StreamLRIntervalsMiss, eval_time: 24m}
      - alertname: StreamLRIntervalsMiss
        eval_time: 25m
        exp_alerts:
          - exp_labels: *warning
            exp_annotations:
              summary: The intervals of prices cover only 75% of its rows (shard 0).
              runbook: docs/monitoring.md#streamlrintervalsmiss

  - name: expiry fires above a tenth of the rows that leave
    interval: 1m
    input_series:
      - {series: 'stream_lr_expired_rows_total{model="prices",shard="0",cause="label_timeout"}', values: 0+20x40}
      - {series: 'stream_lr_expired_rows_total{model="prices",shard="0",cause="max_waiting"}', values: 0+5x40}
      - {series: 'stream_lr_joined_rows_total{model="prices",shard="0"}', values: 0+75x40}
      - {series: 'stream_lr_expired_rows_total{model="other",shard="0",cause="label_timeout"}', values: 0+9x40}
      - {series: 'stream_lr_joined_rows_total{model="other",shard="0"}', values: 0+91x40}
    alert_rule_test:
      - {alertname: StreamLRManyExpired, eval_time: 15m}
      - alertname: StreamLRManyExpired
        eval_time: 16m
        exp_alerts:
          - exp_labels: *warning
            exp_annotations:
              summary: 25% of the rows of prices expire without a label (shard 0).
              runbook: docs/monitoring.md#streamlrmanyexpired

  - name: labels fire when they take over half the timeout
    interval: 1m
    input_series:
      - {series: 'stream_lr_label_delay_seconds{model="prices",shard="0"}', values: 600x9 2400x30}
      - {series: 'stream_lr_label_timeout_seconds{model="prices",instance="a"}', values: 3600x40}
      - {series: 'stream_lr_label_timeout_seconds{model="prices",instance="standby"}', values: 3600x40}
    alert_rule_test:
      - {alertname: StreamLRLabelsLate, eval_time: 24m}
      - alertname: StreamLRLabelsLate
        eval_time: 25m
        exp_alerts:
          - exp_labels: *warning
            exp_annotations:
              summary: The labels of prices take 40m 0s, over half of --label-timeout (shard 0).
              runbook: docs/monitoring.md#streamlrlabelslate

  - name: waiting rows fire near the limit
    interval: 1m
    input_series:
      - {series: 'stream_lr_waiting_rows{model="prices",shard="0"}', values: 0+50000x18 900000x20}
      - {series: 'stream_lr_max_waiting_rows{model="prices"}', values: 1000000x40}
    alert_rule_test:
      - {alertname: StreamLRManyWaiting, eval_time: 21m}
      - alertname: StreamLRManyWaiting
        eval_time: 22m
        exp_alerts:
          - exp_labels: *warning
            exp_annotations:
              summary: 900k rows of prices wait for labels, near --max-waiting (shard 0).
              runbook: docs/monitoring.md#streamlrmanywaiting

  - name: rows pushed out fire for 15 minutes, and timeouts do not
    interval: 1m
    input_series:
      - {series: 'stream_lr_expired_rows_total{model="prices",shard="0",cause="max_waiting"}', values: 0x19 7x30}
      - {series: 'stream_lr_expired_rows_total{model="prices",shard="0",cause="label_timeout"}', values: 0+100x50}
    alert_rule_test:
      - {alertname: StreamLRWaitingOverflow, eval_time: 19m}
      - alertname: StreamLRWaitingOverflow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, model: prices, shard: "0"}
            exp_annotations:
              summary: Rows of prices expire early, past --max-waiting (shard 0).
              runbook: docs/monitoring.md#streamlrwaitingoverflow
      - {alertname: StreamLRWaitingOverflow, eval_time: 36m}

  - name: rows that are scored and wait, or expire, are neither a stall nor rejections
    interval: 1m
    input_series:
      - {series: 'stream_lr_samples_total{model="prices",shard="0"}', values: 0x40}
      - {series: 'stream_lr_predictions_total{model="prices",shard="0"}', values: 0+600x40}
      - {series: 'stream_lr_skipped_total{model="prices",shard="0"}', values: 0x40}
      - {series: 'stream_lr_rejected_total{model="prices",shard="0",reason="malformed"}', values: 0x20 0+1x20}
      - {series: 'stream_lr_rejected_total{model="prices",shard="0",reason="expired"}', values: 0x20 0+600x20}
      - {series: 'stream_lr_consumer_lag_records{model="prices",shard="0",partition="0"}', values: 40x40}
    alert_rule_test:
      - {alertname: StreamLRStalled, eval_time: 20m}
      - {alertname: StreamLRManyRejections, eval_time: 40m}

  - name: waiting records and no progress is a stall; an idle topic, or one of tombstones, is not
    interval: 1m
    input_series:
      - {series: 'stream_lr_samples_total{model="prices",shard="0"}', values: 0+600x10 6000x30}
      - {series: 'stream_lr_skipped_total{model="prices",shard="0"}', values: 0x40}
      - {series: 'stream_lr_rejected_total{model="prices",shard="0",reason="no_target"}', values: 0x40}
      - {series: 'stream_lr_consumer_lag_records{model="prices",shard="0",topic="a",partition="0"}', values: 40x40}
      - {series: 'stream_lr_consumer_lag_records{model="prices",shard="0",topic="b",partition="0"}', values: 2x40}
      - {series: 'stream_lr_samples_total{model="idle",shard="0"}', values: 50x40}
      - {series: 'stream_lr_skipped_total{model="idle",shard="0"}', values: 0x40}
      - {series: 'stream_lr_rejected_total{model="idle",shard="0",reason="no_target"}', values: 0x40}
      - {series: 'stream_lr_consumer_lag_records{model="idle",shard="0",partition="0"}', values: 0x40}
      - {series: 'stream_lr_samples_total{model="deletes",shard="0"}', values: 50x40}
      - {series: 'stream_lr_skipped_total{model="deletes",shard="0"}', values: 0+60x40}
      - {series: 'stream_lr_rejected_total{model="deletes",shard="0",reason="no_target"}', values: 0x40}
      - {series: 'stream_lr_consumer_lag_records{model="deletes",shard="0",partition="0"}', values: 9x40}
    alert_rule_test:
      - {alertname: StreamLRStalled, eval_time: 18m}
      - alertname: StreamLRStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, model: prices, shard: "0"}
            exp_annotations:
              summary: prices reads nothing while 42 records wait (shard 0).
              runbook: docs/monitoring.md#streamlrstalled

  - name: a large lag fires if it grows, but not if it shrinks or jitters
    interval: 1m
    input_series:
      - {series: 'stream_lr_consumer_lag_records{model="prices",shard="0",partition="0"}', values: 0+1000x40}
      - {series: 'stream_lr_consumer_lag_records{model="backlog",shard="0",partition="0"}', values: 9000000-1000x40}
      - series: 'stream_lr_consumer_lag_records{model="busy",shard="0",partition="0"}'
        values: 20000+1000x6 20000+1000x6 20000+1000x6 20000+1000x6
    alert_rule_test:
      - {alertname: StreamLRFallingBehind, eval_time: 20m}
      - alertname: StreamLRFallingBehind
        eval_time: 21m
        exp_alerts:
          - exp_labels: *warning
            exp_annotations:
              summary: prices is 21k records behind, and the lag grows (shard 0).
              runbook: docs/monitoring.md#streamlrfallingbehind

  - name: rejections fire above 5% of the rows, over all reasons
    interval: 1m
    input_series:
      - {series: 'stream_lr_samples_total{model="prices",shard="0"}', values: 0+900x50}
      - {series: 'stream_lr_skipped_total{model="prices",shard="0"}', values: 0x50}
      - {series: 'stream_lr_rejected_total{model="prices",shard="0",reason="no_target"}', values: 0+40x50}
      - {series: 'stream_lr_rejected_total{model="prices",shard="0",reason="malformed"}', values: 0x19 0+60x30}
    alert_rule_test:
      - {alertname: StreamLRManyRejections, eval_time: 30m}
      - alertname: StreamLRManyRejections
        eval_time: 32m
        exp_alerts:
          - exp_labels: *warning
            exp_annotations:
              summary: prices rejects 10% of its rows (shard 0).
              runbook: docs/monitoring.md#streamlrmanyrejections

  - name: a key in two shards fires
    interval: 1m
    input_series:
      - {series: 'stream_lr_split_keys{model="prices",instance="a"}', values: 0x4 3x5}
      - {series: 'stream_lr_split_keys{model="prices",instance="b"}', values: 0x10}
    alert_rule_test:
      - {alertname: StreamLRSplitKeys, eval_time: 4m}
      - alertname: StreamLRSplitKeys
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, model: prices}
            exp_annotations:
              summary: 3 key(s) of prices are learned in more than one shard.
              runbook: docs/monitoring.md#streamlrsplitkeys

  - name: a shard that nobody takes over fires, and one that moves does not
    interval: 1m
    input_series:
      - {series: 'stream_lr_healthy{model="prices",instance="b"}', values: 1x40}
      - {series: 'stream_lr_samples_total{model="prices",shard="0",instance="a"}', values: 5x9 stale}
      - {series: 'stream_lr_samples_total{model="prices",shard="0",instance="b"}', values: _x11 5x30}
      - {series: 'stream_lr_samples_total{model="prices",shard="1",instance="b"}', values: 5x19 stale}
    alert_rule_test:
      - {alertname: StreamLRUnowned, eval_time: 16m}
      - {alertname: StreamLRUnowned, eval_time: 24m}
      - alertname: StreamLRUnowned
        eval_time: 25m
        exp_alerts: &unowned
          - exp_labels: {severity: critical, model: prices}
            exp_annotations:
              summary: No instance is learning a shard of prices.
              runbook: docs/monitoring.md#streamlrunowned

  - name: instances that never get a shard fire
    interval: 1m
    input_series:
      - {series: 'stream_lr_healthy{model="prices",instance="a"}', values: 1x10}
    alert_rule_test:
      - {alertname: StreamLRUnowned, eval_time: 4m}
      - {alertname: StreamLRUnowned, eval_time: 5m, exp_alerts: *unowned}

  - name: an instance that does not answer is down
    interval: 1m
    input_series:
      - {series: 'up{job="stream-lr",instance="a"}', values: 1x9 0x10}
      - {series: 'up{job="other",instance="z"}', values: 0x20}
    alert_rule_test:
      - {alertname: StreamLRDown, eval_time: 11m}
      - alertname: StreamLRDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: stream-lr, instance: a}
            exp_annotations: &down
              summary: stream-lr is down or stuck on a.
              runbook: docs/monitoring.md#streamlrdown

  - name: an instance that answers but fails its health probe is down
    interval: 1m
    input_series:
      - {series: 'up{job="stream-lr",instance="a"}', values: 1x20}
      - {series: 'stream_lr_healthy{job="stream-lr",instance="a",model="prices"}', values: 1x9 0x10}
    alert_rule_test:
      - {alertname: StreamLRDown, eval_time: 11m}
      - alertname: StreamLRDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: stream-lr, instance: a, model: prices}
            exp_annotations: *down

  - name: a target that disappears is down
    interval: 1m
    input_series:
      - {series: 'up{job="stream-lr",instance="a"}', values: 1x9 stale}
    alert_rule_test:
      - {alertname: StreamLRDown, eval_time: 11m}
      - alertname: StreamLRDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: stream-lr}
            exp_annotations:
              summary: stream-lr is down or stuck on every instance.
              runbook: docs/monitoring.md#streamlrdown
