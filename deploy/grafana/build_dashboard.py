"""Writes dashboards/stream-lr.json. Run it after a change: python deploy/grafana/build_dashboard.py"""

from pathlib import Path

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as models
from panels import (
    MODEL,
    coefficient_panels,
    cost_panels,
    drift_panels,
    key_panels,
    label_panels,
    pipeline_panels,
    rate,
)
from widgets import SOURCE

OUTPUT = Path(__file__).parent / "dashboards" / "stream-lr.json"


def label_variable(label: str, selector: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({selector}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )


def build() -> str:
    keys = (
        label_variable("key", f"stream_lr_key_cost{{{MODEL}}}").multi(True).include_all(True).all_value(".*")
    )
    changes = (
        dashboard.AnnotationQuery()
        .name("Changes")
        .datasource(SOURCE)
        .enable(True)
        .icon_color("red")
        .expr(f"sum({rate('drift_changes_total')}) > 0")
        .step("10s")
        .title_format("The relationship changed")
    )
    board = (
        dashboard.Dashboard("stream-lr")
        .uid("stream-lr")
        .description("Is the model learning, and is it any use?")
        .tags(["stream-lr"])
        .time("now-15m", "now")
        .refresh("10s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(label_variable("model", "stream_lr_healthy"))
        .with_variable(keys.current(models.VariableOption(text="All", value="$__all")))
        .annotation(changes)
    )
    rows = {
        "Cost": cost_panels(),
        "Drift": drift_panels(),
        "Coefficients": coefficient_panels(),
        "Pipeline": pipeline_panels(),
        "Keys, with --model-per": key_panels(),
        "Labels, with --join-on": label_panels(),
    }
    for title, panels in rows.items():
        board.with_row(dashboard.Row(title))
        for panel in panels:
            board.with_panel(panel)
    built = board.build()
    for number, panel in enumerate(built.panels, 1):
        panel.id_val = number
    return JSONEncoder(sort_keys=True, indent=1, ensure_ascii=False).encode(built) + "\n"


if __name__ == "__main__":
    OUTPUT.write_text(build(), encoding="utf-8")
