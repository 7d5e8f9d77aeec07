"""The SLO dashboard: attainment and remaining budget over the selected time range."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from frame import build_multi_variable, create_dashboard
from panels import Column, build_graph, build_table

# Recorded series have no job or instance.
SCOPE = 'namespace=~"$namespace", kafka_cluster="$cluster"'
SUBSCRIPTION = "consumer_group, topic"


def add_owner(expr: str) -> str:
    """Labels each subscription in `expr` with its latest owner, and drops those of other owners."""
    info = f"max by ({SUBSCRIPTION}, owner) (last_over_time(kfresh:consumer_info{{{SCOPE}}}[1d]))"
    latest = f"topk by ({SUBSCRIPTION}) (1, {info})"
    selected = f'last_over_time(kfresh:consumer_info{{{SCOPE}, owner=~"$owner"}}[1d])'
    return f"({expr} * on ({SUBSCRIPTION}) group_left (owner) {latest} and on ({SUBSCRIPTION}, owner) {selected})"


def query_seconds(states: str, window: str = "$__range") -> str:
    series = f'kfresh:freshness_seconds{{{SCOPE}, state=~"{states}"}}'
    return f"sum by ({SUBSCRIPTION}) (sum_over_time({series}[{window}]))"


def query_ratio(by: str, states: str, window: str = "$__range") -> str:
    part, total = (add_owner(query_seconds(selected, window)) for selected in (states, ".+"))
    return f"sum by ({by}) {part} / sum by ({by}) {total}"


def build_columns(by: str) -> list[Column]:
    target = f"max by ({SUBSCRIPTION}) (last_over_time(kfresh:freshness_target{{{SCOPE}}}[1d]))"
    remaining = f"(1 - {query_seconds('exceeded|unknown')} / ($__range_s * (1 - {target})))"
    return [
        Column("Time exceeded", f"max by ({by}) {add_owner(query_seconds('exceeded'))}", "s"),
        Column("Attainment", query_ratio(by, "within"), "percentunit", decimals=3),
        Column("Target", f"max by ({by}) {add_owner(target)}", "percentunit", decimals=3),
        Column("Budget left", f"min by ({by}) {add_owner(remaining)}", "percentunit"),
        Column("Unknown", query_ratio(by, "unknown"), "percentunit"),
        Column("Time counted", f"min by ({by}) {add_owner(query_seconds('.+'))}", "s"),
    ]


def build_dashboard() -> Dashboard:
    return (
        create_dashboard("slo", "Whether each group with a freshnessTarget met it in the selected time range.")
        .time("now-30d", "now")
        .refresh("15m")
        .with_variable(build_multi_variable("owner", "owner", f"kfresh:consumer_info{{{SCOPE}}}"))
        .with_panel(
            build_table(
                "Owners",
                "Attainment and Unknown cover all of an owner's groups. The other columns are of the worst one.",
                {"owner": "Owner"},
                build_columns("owner"),
            )
        )
        .with_panel(
            build_table(
                "Groups",
                "Unknown time lowers the attainment and spends the budget, which is for the whole time range.",
                {"owner": "Owner", "consumer_group": "Group", "topic": "Topic"},
                build_columns(f"owner, {SUBSCRIPTION}"),
                height=12,
            )
        )
        .with_panel(
            build_graph(
                "Time not within the objective",
                "The ratio of each owner's time in which the objective was exceeded or freshness was unknown.",
                "percentunit",
                {
                    f"{{{{owner}}}} {state}": query_ratio("owner", state, "$__rate_interval")
                    for state in ("exceeded", "unknown")
                },
                width=24,
            )
        )
    )
