"""The overview dashboard: late groups and firing alerts."""

from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.builders.table import Panel

from frame import create_dashboard
from panels import Column, build_graph, build_stat, build_table
from query import count_series, merge_replicas, query_firing_alerts, query_label, query_rate, select_metric

STUCK_STATUSES = "stalled|stopped|blocked|missing|unavailable"
LABELS = "consumer_group, topic"


def build_group_table(title: str, *matchers: str) -> Panel:
    return build_table(
        title,
        "Each group on each topic that it reads, judged by its worst partition. Behind is the age of the oldest "
        "record it has yet to commit.",
        {"consumer_group": "Group", "topic": "Topic", "owner": "Owner", "status": "Status", "cause": "Cause"},
        [
            Column("Behind", merge_replicas(LABELS, "consumer_max_lag_seconds", *matchers), "s"),
            Column("Objective", merge_replicas(LABELS, "consumer_freshness_objective_seconds", *matchers), "s", "-"),
            Column("Max lag", merge_replicas(LABELS, "consumer_max_lag", *matchers), "short"),
            Column("Total lag", merge_replicas(LABELS, "consumer_total_lag", *matchers), "short"),
            Column(
                "Unmeasured",
                f"min by ({LABELS}) ({select_metric('consumer_unmeasured_partitions', *matchers)})",
                "short",
            ),
            Column("Status", query_label(LABELS, "status", "consumer_status", *matchers)),
            Column("Cause", query_label(LABELS, "cause", "consumer_cause", *matchers)),
            Column("Owner", query_label(LABELS, "owner", "consumer_info", *matchers)),
        ],
    )


def build_pipeline_table() -> Panel:
    return build_table(
        "Pipelines",
        "Each group with an upstream stage. End to end is the age of its data, counted from the pipeline's first "
        "topic. At least is a lower bound, while a stage is unknown.",
        {"consumer_group": "Group", "topic": "Topic", "stage_group": "Stage to blame", "stage_topic": "On topic"},
        [
            Column("End to end", merge_replicas(LABELS, "consumer_end_to_end_lag_seconds"), "s"),
            Column("At least", merge_replicas(LABELS, "consumer_end_to_end_min_lag_seconds"), "s", "-"),
            Column("Objective", merge_replicas(LABELS, "consumer_end_to_end_objective_seconds"), "s", "-"),
            Column("Stage to blame", query_label(LABELS, "stage_group, stage_topic", "consumer_late_stage_info")),
        ],
    )


def build_dashboard() -> Dashboard:
    late_objective = merge_replicas(LABELS, "consumer_freshness_objective_seconds")
    late = f"{merge_replicas(LABELS, 'consumer_max_lag_seconds')} > {late_objective}"
    stuck = merge_replicas(LABELS, "consumer_status", f'status=~"{STUCK_STATUSES}"')
    unmeasured = f"min by ({LABELS}) ({select_metric('consumer_unmeasured_partitions')}) > 0"
    # Abandoned groups have no info series, and would otherwise fill every ranking.
    live = f"and on ({LABELS}) {select_metric('consumer_info')}"
    behind = f"{merge_replicas(LABELS, 'consumer_max_lag_seconds')} {live}"
    pair = "{{consumer_group}} on {{topic}}"
    return (
        create_dashboard("overview", "Which consumer groups are late, worst first.")
        .with_panel(
            build_stat(
                "Furthest behind", "The oldest record that a live group has yet to commit.", f"max({behind})", "s"
            )
        )
        .with_panel(
            build_stat(
                "Over objective",
                "Groups and topics staler than their objective.",
                count_series(f"{late} {live}"),
                red_from=1,
            )
        )
        .with_panel(
            build_stat(
                "Not moving", "Stalled, stopped, blocked or missing.", count_series(f"{stuck} {live}"), red_from=1
            )
        )
        .with_panel(
            build_stat(
                "Unmeasured", "Groups and topics with a partition of unknown age.", count_series(unmeasured), red_from=1
            )
        )
        .with_panel(
            build_stat(
                "Hot partitions",
                "Partitions with over twice the traffic of their topic's others.",
                count_series(merge_replicas("topic, partition", "hot_partition")),
            )
        )
        .with_panel(
            build_stat(
                "Data age",
                "Since the last successful poll.",
                f"time() - max({select_metric('last_poll_timestamp_seconds')})",
                "s",
                120,
            )
        )
        .with_panel(build_group_table("Groups, worst first").height(12))
        .with_panel(build_pipeline_table())
        .with_panel(build_graph("Freshness", "The ten stalest at each moment.", "s", {pair: f"topk(10, {behind})"}))
        .with_panel(
            build_graph(
                "Largest partition lag",
                "The ten largest at each moment, in offsets.",
                "short",
                {pair: f"topk(10, {merge_replicas(LABELS, 'consumer_max_lag')} {live})"},
            )
        )
        .with_panel(
            build_table(
                "Firing alerts",
                "As Prometheus sees them, before inhibition and silences.",
                {
                    "alertname": "Alert",
                    "severity": "Severity",
                    "owner": "Owner",
                    "consumer_group": "Group",
                    "topic": "Topic",
                },
                [Column("Firing", query_firing_alerts())],
                width=12,
            )
        )
        .with_panel(
            build_graph(
                "Busiest topics",
                "Offsets appended a second.",
                "short",
                {"{{topic}}": f"topk(10, {query_rate('topic', 'producer_records_total')})"},
            )
        )
    )
