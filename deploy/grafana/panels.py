"""What the dashboard shows, row by row."""

from grafana_foundation_sdk.builders import common, stat, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models
from widgets import colours, figure, graph

MODEL = 'model="$model"'
KEYS = f'{MODEL}, key=~"$key"'  # A model without keys has no such label, and matches All.
INSTANCES = f"and on (job, instance) stream_lr_healthy{{{MODEL}}}"


def rate(metric: str) -> str:
    return f"rate(stream_lr_{metric}{{{MODEL}}}[$__rate_interval])"


def total(metric: str) -> str:
    """A shard's count is saved state, so during a failover two instances may export the same one."""
    return f"sum(max by (shard) (stream_lr_{metric}{{{MODEL}}}))"


def cost_panels() -> list[timeseries.Panel | stat.Panel]:
    cost = graph(
        "Cost",
        "Half the mean squared error on recent rows, in the target's units squared. Served is a reader's, "
        "with coefficients a horizon old; the fits are judged on the very next row. A useful model stays "
        "well below the naive reference mean. Published is what the messages really cost on the rows that "
        "followed them. Keyed models are averaged.",
        {
            "{{fit}}": f"avg by (fit) (stream_lr_cost{{{MODEL}, fit!='blend'}})",
            "{{reference}}": f"avg by (reference) (stream_lr_reference_cost{{{MODEL}}})",
        },
    )
    logarithmic = common.ScaleDistributionConfig().type(styles.ScaleDistribution.LOG).log(10)
    dashed = models.DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [6, 6]})
    cost.scale_distribution(logarithmic).axis_label("target units²").span(24).height(12)
    cost.override_by_query("B", [dashed])
    cost.override_by_name("served", [models.DynamicConfigValue("custom.lineWidth", 3)])
    colours(cost, served="green", sgd="blue", minibatch="purple", exact="orange")
    colours(cost, mean="gray", last="#a0785a", published="yellow")
    served_cost = f'avg(stream_lr_cost{{{MODEL}, fit="served"}})'
    mean_cost = f'avg(stream_lr_reference_cost{{{MODEL}, reference="mean"}})'
    # A restarted instance has no such series until it publishes.
    published = f"last_over_time(stream_lr_last_published_timestamp_seconds{{{MODEL}}}[1d])"
    return [
        cost,
        figure(
            "Typical error",
            "A reader's root mean squared error, with coefficients a horizon old, in the target's units.",
            {"RMSE": f"sqrt(2 * {served_cost})"},
        ),
        figure(
            "Better than the mean by",
            "The share of the running mean's cost that the served fit saves.",
            {"saved": f"1 - {served_cost} / {mean_cost}"},
            "percentunit",
        ),
        figure(
            "R²",
            "The share of the target's variance that the exact fit explains in its window.",
            {"R²": f"avg(stream_lr_r_squared{{{MODEL}}})"},
            "none",
        ).decimals(3),
        figure(
            "Served fit",
            "The blend, or the fit that --serve names, and how many models serve it.",
            {"{{fit}}": f"sum by (fit) (stream_lr_serving_models{{{MODEL}}}) > 0"},
        ).text_mode(styles.BigValueTextMode.VALUE_AND_NAME),
        figure("Rows learned", "Rows learned since the model began.", {"rows": total("samples_total")}),
        figure(
            "Last published",
            "The age of the newest coefficients. It grows while no rows arrive.",
            {"age": f"time() - max({published})"},
            "s",
        ),
        graph(
            "Cost by age",
            "What a reader pays whose coefficients are so many rows old. If the lines lie far apart, "
            "a shorter --publish-interval would help.",
            {"{{age}} rows": f"avg by (age) (stream_lr_cost_by_age{{{MODEL}}})"},
        )
        .scale_distribution(logarithmic)
        .span(6),
        graph(
            "Interval coverage",
            "The share of recent rows that fell inside the prediction interval that readers had, and the "
            "share that is meant to; a mean over keys.",
            {
                "covered": f"avg(stream_lr_interval_coverage{{{MODEL}}})",
                "level": f"avg(stream_lr_interval_level{{{MODEL}}})",
            },
            "percentunit",
        ).span(6),
        graph(
            "Horizon",
            "The age, in rows, that the served coefficients are chosen and judged for; a mean over keys.",
            {"rows": f"avg(stream_lr_horizon_rows{{{MODEL}}})"},
            "short",
        )
        .min(0)
        .span(6),
        graph(
            "Shares of the blend",
            "How much of the blend each candidate makes up.",
            {"{{candidate}}": f"avg by (candidate) (stream_lr_blend_share{{{MODEL}}}) > 0"},
            "percentunit",
        )
        .stacking(common.StackingConfig().mode(styles.StackingMode.NORMAL))
        .fill_opacity(60)
        .line_width(0)
        .span(6),
    ]


def drift_panels() -> list[timeseries.Panel]:
    verdicts = graph(
        "Verdict",
        "Models with each verdict. Changed: the relationship moved. Lagging: it holds, but the served fit is "
        "clearly worse than the exact one. On a fast stream a change can pass between two scrapes.",
        {"{{verdict}}": f"sum by (verdict) (stream_lr_drift_verdict{{{MODEL}}})"},
        "short",
    )
    verdicts.stacking(common.StackingConfig().mode(styles.StackingMode.NORMAL)).fill_opacity(60).line_width(0)
    colours(verdicts, steady="green", changed="red", lagging="orange", warming_up="gray")
    counts = [
        verdicts,
        graph(
            "Changes and cost rises",
            "Running counts over all models. Each step up is one event.",
            {"changes": total("drift_changes_total"), "cost rises": total("cost_rises_total")},
            "short",
        ),
        graph(
            "Terms of the last change",
            "1 for the terms that the last change named. If there was a change "
            "and no term is up, the intercept moved, or a term beyond the cap on series.",
            {"{{key}} {{term}}": f"max by (key, term) (stream_lr_term_changed{{{KEYS}}})"},
        ).max(1),
    ]
    stepped = styles.LineInterpolation.STEP_AFTER
    holds = graph(
        "Holds",
        "Models whose served coefficients are frozen, by a shock or by an order. Meanwhile the Cost panel's "
        "learning is what a release would serve.",
        {"{{why}}": f"sum by (why) (stream_lr_held_models{{{MODEL}}})"},
        "short",
    )
    colours(holds.span(24).height(4), shock="red", order="orange")
    return [
        *(panel.line_interpolation(stepped).decimals(0).min(0) for panel in (holds, *counts)),
        graph(
            "Excess cost",
            "How far each gradient fit's cost is above the exact fit's.",
            {"{{fit}}": f"avg by (fit) (stream_lr_excess_cost{{{MODEL}}})"},
        ),
        graph(
            "Learning rate",
            "Each gradient fit's rate. A fixed rate falls only after a rollback.",
            {"{{key}} {{fit}}": f"max by (key, fit) (stream_lr_learning_rate{{{KEYS}}})"},
        ),
        graph(
            "Trouble",
            "Rollbacks of diverging fits so far, and models now worse than the running mean, or stale.",
            {
                "rollbacks": total("rollbacks_total"),
                "worse than the mean": total("worse_than_mean_models"),
                "stale": total("stale_models"),
            },
            "short",
        )
        .decimals(0)
        .min(0),
    ]


def coefficient_panels() -> list[timeseries.Panel]:
    def per_term(selector: str, more: str = "") -> str:
        return f"max by (shard, key, term{more}) (stream_lr_{selector})"

    exact = per_term(f'coefficient{{{KEYS}, fit="exact"}}')
    margin = "1.96 * " + per_term(f"coefficient_std_error{{{KEYS}}}")
    intervals = graph(
        "Exact coefficients",
        "The least-squares fit of the window, with dotted 95% intervals, which assume independent noise.",
        {
            "{{key}} {{term}}": exact,
            "{{key}} {{term}} low": f"{exact} - {margin}",
            "{{key}} {{term}} high": f"{exact} + {margin}",
        },
    )
    bound = [
        models.DynamicConfigValue("custom.lineStyle", {"fill": "dot", "dash": [0, 6]}),
        models.DynamicConfigValue("custom.hideFrom", {"legend": True, "tooltip": False, "viz": False}),
        models.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": "gray"}),
    ]
    key_cost = (
        f'stream_lr_key_cost{{{KEYS}, fit="served"}} or on (shard) stream_lr_cost{{{KEYS}, fit="served"}}'
    )
    return [
        graph(
            "Served coefficients",
            "What readers score with, in raw units: the first 50 terms, or the "
            "first 10 terms of 10 keyed models an instance.",
            {"{{key}} {{term}}": per_term(f'coefficient{{{KEYS}, fit="served"}}')},
        )
        .span(12)
        .height(9),
        intervals.override_by_query("B", bound).override_by_query("C", bound).span(12).height(9),
        graph(
            "Intercept",
            "The served and the exact fit's intercept, in the target's units.",
            {"{{key}} {{fit}}": f"max by (shard, key, fit) (stream_lr_intercept{{{KEYS}}})"},
        ),
        graph(
            "Gap to the exact fit",
            "Each gradient fit's coefficients minus the exact fit's.",
            {"{{key}} {{fit}} {{term}}": per_term(f"coefficient_gap{{{KEYS}}}", ", fit")},
        ),
        graph(
            "Served cost by key",
            "The cost of each model shown above; one line if there are no keys.",
            {"{{key}} served": f"max by (shard, key) ({key_cost})"},
        ),
    ]


def key_panels() -> list[timeseries.Panel]:
    """A table would not show when a key joined a ranking. Legends are text, whatever a key holds."""

    def worst(metric: str) -> str:
        return f"topk(10, max by (key) (stream_lr_{metric}{{{MODEL}}}))"

    changed = f"bottomk(10, min by (key, terms) (stream_lr_changed_key_rows{{{MODEL}}}))"
    panels = [
        graph(
            "Worst keys",
            "The ten keys whose served cost is highest, of those with ten rows or more.",
            {"{{key}}": worst("worst_key_cost")},
        ),
        graph(
            "Keys that gain least",
            "The ten keys whose served cost is highest as a share of the running mean's, so that large and "
            "small keys compare. Above 100%, a model does harm.",
            {"{{key}}": worst("worst_key_cost_ratio")},
            "percentunit",
        ),
        graph(
            "Keys that changed",
            "The ten keys whose relationship changed last, with the terms that moved, and their rows since.",
            {"{{key}}: {{terms}}": changed},
            "short",
        ),
        graph(
            "Keys",
            "Keys with a published model in the fullest shard, and the most that a shard may have.",
            {"keys": f"max(stream_lr_keys{{{MODEL}}})", "--max-keys": f"min(stream_lr_max_keys{{{MODEL}}})"},
            "short",
        )
        .decimals(0)
        .span(12),
        graph(
            "Retired and turned away",
            "Each second: keys retired under --key-ttl, and rows rejected as their shard had --max-keys.",
            {
                "keys retired": f"sum({rate('retired_keys_total')})",
                "rows turned away": "sum(rate(stream_lr_rejected_total"
                f'{{{MODEL}, reason="too_many_keys"}}[$__rate_interval]))',
            },
            "cps",
        ).span(12),
    ]
    return [panel.min(0) for panel in panels]


def pipeline_panels() -> list[timeseries.Panel]:
    commits = f"sum by (le) ({rate('commit_duration_seconds_bucket')})"
    lag = f"stream_lr_consumer_lag_records{{{MODEL}}}"
    panels = [
        graph(
            "Throughput",
            "Rows scored on NAME.predictions, learned, skipped and rejected each second.",
            {
                "scored": f"sum({rate('predictions_total')})",
                "learned": f"sum({rate('samples_total')})",
                "skipped": f"sum({rate('skipped_total')})",
                "rejected": f"sum({rate('rejected_total')})",
            },
            "rowsps",
        ),
        graph(
            "Consumer lag",
            "Records still to be read, by topic and partition.",
            {"{{topic}} {{partition}}": f"max by (topic, partition) ({lag})"},
            "short",
        ),
        graph(
            "Rejections",
            "Unusable records and rows each second, by reason. They are on NAME.rejected.",
            {"{{reason}}": f"sum by (reason) ({rate('rejected_total')})"},
            "rowsps",
        ),
        graph(
            "Odd values",
            "Outlying rows, and cells that were filled in or fell beyond a cap, each second.",
            {
                "outliers": f"sum({rate('outliers_total')})",
                "filled": f"sum({rate('filled_cells_total')})",
                "overflowed": f"sum({rate('overflowed_cells_total')})",
            },
            "cps",
        ),
        graph(
            "Commit and solve time",
            "How long a transaction takes, and an exact solve.",
            {
                "commit, median": f"histogram_quantile(0.5, {commits})",
                "commit, 99th percentile": f"histogram_quantile(0.99, {commits})",
                "solve, mean": f"sum({rate('solve_duration_seconds_sum')}) / "
                f"sum({rate('solve_duration_seconds_count')})",
            },
            "s",
        ),
        graph(
            "Instances",
            "Instances that pass /healthz and /readyz, and the shards being learned.",
            {
                "healthy": f"sum(stream_lr_healthy{{{MODEL}}})",
                "ready": f"sum(stream_lr_ready{{{MODEL}}})",
                "shards": f"count(stream_lr_samples_total{{{MODEL}}})",
            },
            "short",
        ).decimals(0),
        graph(
            "CPU",
            "Processor time of each instance; 100% is one core.",
            {"{{instance}}": f"rate(process_cpu_seconds_total[$__rate_interval]) {INSTANCES}"},
            "percentunit",
        ).span(12),
        graph(
            "Memory",
            "Resident memory of each instance.",
            {"{{instance}}": f"process_resident_memory_bytes {INSTANCES}"},
            "bytes",
        ).span(12),
    ]
    return [panel.min(0) for panel in panels]


def label_panels() -> list[timeseries.Panel]:
    def limit(metric: str) -> str:
        return f"min(stream_lr_{metric}{{{MODEL}}})"

    expired, joined = (f"sum({rate(metric)})" for metric in ("expired_rows_total", "joined_rows_total"))
    panels = [
        graph(
            "Waiting",
            "Rows that wait for labels, and the reverse. Past a shard's --max-waiting, the oldest expire.",
            {"rows": total("waiting_rows"), "early labels": total("waiting_labels")},
            "short",
        ),
        graph(
            "Label delay",
            "How long recent labels came after their rows, by the records' times, and the longest wait.",
            {
                "delay": f"avg(stream_lr_label_delay_seconds{{{MODEL}}})",
                "timeout": limit("label_timeout_seconds"),
            },
            "s",
        ).scale_distribution(common.ScaleDistributionConfig().type(styles.ScaleDistribution.LOG).log(10)),
        graph(
            "Share that expires",
            "Of the rows that stop waiting, those that got no label. They are on NAME.rejected.",
            {"expired": f"{expired} / ({expired} + {joined})"},
            "percentunit",
        ).min(0),
        graph(
            "Joined and expired",
            "Each second: rows that got their labels, rows that expired, and labels that had no row.",
            {
                "joined": joined,
                "expired, {{cause}}": f"sum by (cause) ({rate('expired_rows_total')})",
                "unmatched labels": f"sum({rate('unmatched_labels_total')})",
            },
            "rowsps",
        ),
    ]
    return [panel.span(6) for panel in panels]
