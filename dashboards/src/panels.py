"""The four kinds of panel that the dashboards use."""

from dataclasses import dataclass
from string import ascii_uppercase
from typing import TypeVar

from grafana_foundation_sdk.builders import common, heatmap, stat, table, timeseries
from grafana_foundation_sdk.builders.dashboard import FieldColor, ThresholdsConfig
from grafana_foundation_sdk.builders.prometheus import Dataquery
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from frame import DATASOURCE, build_link

Panel = TypeVar("Panel", stat.Panel, timeseries.Panel, heatmap.Panel, table.Panel)

COLOURS = {
    "green": ["ok"],
    "blue": ["catching_up"],
    "orange": ["falling_behind", "warning"],
    "red": ["stalled", "stopped", "blocked", "missing", "unavailable", "critical"],
    "purple": ["unknown"],
}


@dataclass(frozen=True)
class Column:
    """A query's value, or without a unit, only the labels that it adds to the row."""

    title: str
    expr: str
    unit: str | None = None
    absent: str = "unknown"
    decimals: int | None = None


def configure_panel(panel: Panel, title: str, description: str, width: int, height: int) -> Panel:
    return panel.title(title).description(description).datasource(DATASOURCE).span(width).height(height)


def build_target(index: int, expr: str) -> Dataquery:
    return Dataquery().ref_id(ascii_uppercase[index]).datasource(DATASOURCE).expr(expr)


def build_stat(
    title: str, description: str, expr: str, unit: str = "short", red_from: float | None = None
) -> stat.Panel:
    steps = [model.Threshold(color="text")]
    if red_from is not None:
        steps.append(model.Threshold(value=red_from, color="red"))
    return (
        configure_panel(stat.Panel(), title, description, 4, 4)
        .with_target(build_target(0, expr).instant())
        .unit(unit)
        .no_value("unknown")
        .graph_mode(style.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .color_scheme(FieldColor().mode(model.FieldColorModeId.THRESHOLDS))
        .thresholds(ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
    )


def build_graph(title: str, description: str, unit: str, lines: dict[str, str], width: int = 12) -> timeseries.Panel:
    """`lines` maps a legend to its query. Missing samples are drawn as gaps, not as zero."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(style.LegendDisplayMode.LIST)
    tooltip = common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI).sort(style.SortOrder.DESCENDING)
    return (
        configure_panel(timeseries.Panel(), title, description, width, 8)
        .targets([build_target(i, expr).range().legend_format(name) for i, (name, expr) in enumerate(lines.items())])
        .unit(unit)
        .min(0)
        .span_nulls(False)
        .legend(legend.placement(style.LegendPlacement.BOTTOM))
        .tooltip(tooltip)
    )


def build_heatmap(title: str, description: str, unit: str, expr: str, legend: str) -> heatmap.Panel:
    return (
        configure_panel(heatmap.Panel(), title, description, 24, 10)
        .with_target(build_target(0, expr).range().legend_format(legend))
        .max_data_points(200)
        .calculate(False)
        .unit(unit)
        .cell_values(heatmap.CellValues().unit(unit))
        .rows_frame(heatmap.RowsHeatmapOptions().layout(style.HeatmapCellLayout.UNKNOWN))
        .color(heatmap.HeatmapColorOptions().scheme("Oranges").steps(64).min(0))
        .mode(style.TooltipDisplayMode.SINGLE)
        .show_legend()
    )


def build_table(
    title: str, description: str, labels: dict[str, str], columns: list[Column], width: int = 24, height: int = 8
) -> table.Panel:
    """One row per label set, descending by the first column with a unit. `labels` maps label names to headings."""
    # Grafana puts the query's letter in a value's name only when there are several queries.
    fields = [f"Value #{ascii_uppercase[i]}" for i in range(len(columns))] if len(columns) > 1 else ["Value"]
    values = {field: column for field, column in zip(fields, columns, strict=True) if column.unit}
    headings = labels | {field: column.title for field, column in values.items()}
    organize = {
        "excludeByName": {field: True for field in ["Time", *fields] if field not in values},
        "indexByName": {field: index for index, field in enumerate(headings)},
        "renameByName": headings,
    }
    panel = (
        configure_panel(table.Panel(), title, description, width, height)
        .targets(
            [build_target(i, column.expr).instant().format(PromQueryFormat.TABLE) for i, column in enumerate(columns)]
        )
        .with_transformation(model.DataTransformerConfig(id_val="merge", options={}))
        .with_transformation(model.DataTransformerConfig(id_val="organize", options=organize))
        .sort_by([common.TableSortByFieldState().display_name(c.title).desc(True) for c in list(values.values())[:1]])
        .filterable(True)
    )
    for column in values.values():
        properties: dict[str, object] = {"unit": column.unit, "noValue": column.absent}
        if column.decimals is not None:
            properties["decimals"] = column.decimals
        panel.override_by_name(column.title, build_properties(properties))
    for label, heading in labels.items():
        if settings := build_label_settings(label, heading):
            panel.override_by_name(heading, build_properties(settings))
    return panel


def build_label_settings(label: str, heading: str) -> dict[str, object]:
    match label:
        case "consumer_group":
            return {"links": [build_link("group", "group", heading)]}
        case "topic":
            return {"links": [build_link("topic", "topic", heading), build_link("ordering", "topic", heading)]}
        case "status" | "severity":
            colours = {value: {"color": colour} for colour, values in COLOURS.items() for value in values}
            return {"mappings": [{"type": "value", "options": colours}], "custom.cellOptions": {"type": "color-text"}}
        case _:
            return {}


def build_properties(settings: dict[str, object]) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(id_val=key, value=value) for key, value in settings.items()]
