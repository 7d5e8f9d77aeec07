"""The consumer group dashboard: staleness, lag per partition and trends."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from frame import build_multi_variable, build_single_variable, create_dashboard
from overview import build_group_table
from panels import build_graph, build_heatmap, build_stat
from query import merge_replicas, query_rate, select_metric

GROUP = 'consumer_group="$group"'
MATCHERS = f'{GROUP}, topic=~"$topic"'


def build_dashboard() -> Dashboard:
    def query_max(name: str) -> str:
        return f"max({select_metric(name, MATCHERS)})"

    def query_total(name: str) -> str:
        return f"sum({merge_replicas('topic', name, MATCHERS)})"

    produced = (
        f"{query_rate('topic', 'producer_records_total')} and on (topic) {select_metric('consumer_status', MATCHERS)}"
    )
    partition = "{{topic}}/{{partition}}"
    assigned = merge_replicas("topic, partition", "consumer_partition_assigned", MATCHERS)
    return (
        create_dashboard("group", "How late one consumer group is, where, and why.")
        .with_variable(build_single_variable("group", "consumer_group", select_metric("consumer_status")))
        .with_variable(build_multi_variable("topic", "topic", select_metric("consumer_status", GROUP)))
        .with_panel(
            build_stat(
                "Behind",
                "The age of the oldest record it has yet to commit.",
                query_max("consumer_max_lag_seconds"),
                "s",
            )
        )
        .with_panel(build_stat("Total lag", "Offsets, over all partitions.", query_total("consumer_total_lag")))
        .with_panel(
            build_stat(
                "Catches up in",
                "Until its slowest partition drains. Empty unless it is gaining.",
                query_max("consumer_catch_up_seconds"),
                "s",
            ).no_value("-")
        )
        .with_panel(
            build_stat(
                "Loses data in",
                "Until retention deletes unread records. Empty if it will not.",
                f"min({select_metric('consumer_retention_headroom_seconds', MATCHERS)})",
                "s",
            ).no_value("-")
        )
        .with_panel(
            build_stat(
                "Members", "A manually assigned group has none.", f"max({select_metric('consumer_members', GROUP)})"
            )
        )
        .with_panel(
            build_stat(
                "Idle members", "Members with no partition.", f"max({select_metric('consumer_idle_members', GROUP)})"
            )
        )
        .with_panel(build_group_table("Topics", MATCHERS).height(5))
        .with_panel(
            build_graph(
                "Freshness",
                "The worst partition of each topic, against its objective.",
                "s",
                {
                    "{{topic}}": merge_replicas("topic", "consumer_max_lag_seconds", MATCHERS),
                    "{{topic}} objective": merge_replicas("topic", "consumer_freshness_objective_seconds", MATCHERS),
                },
            )
        )
        .with_panel(
            build_graph(
                "Produced and committed",
                "Offsets a second. The group gains while it commits faster.",
                "short",
                {
                    "{{topic}} produced": produced,
                    "{{topic}} committed": query_rate("topic", "consumer_records_total", MATCHERS),
                },
            )
        )
        .with_panel(
            build_heatmap(
                "Freshness by partition",
                "One bright row is a stuck or hot partition; all rows is too few consumers.",
                "s",
                merge_replicas("topic, partition", "consumer_lag_seconds", MATCHERS),
                partition,
            )
        )
        .with_panel(
            build_graph(
                "Lag by partition",
                "The twenty largest at each moment, in offsets.",
                "short",
                {partition: f"topk(20, {merge_replicas('topic, partition', 'consumer_lag', MATCHERS)})"},
            )
        )
        .with_panel(
            build_graph(
                "Members and desired members",
                "Desired is what keeps up and meets the objective, or the current count where more would not help.",
                "short",
                {
                    "members": f"max({select_metric('consumer_members', GROUP)})",
                    "desired": f"max({select_metric('consumer_desired_members', GROUP)})",
                },
            )
        )
        .with_panel(
            build_graph(
                "Partitions that need a look",
                "Held by no member, never committed, or of unknown age.",
                "short",
                {
                    "unassigned": f"sum(1 - {assigned})",
                    "uncommitted": query_total("consumer_uncommitted_partitions"),
                    "unmeasured": query_total("consumer_unmeasured_partitions"),
                },
            )
        )
        .with_panel(
            build_graph(
                "Rebalances and rewinds",
                "Assignment changes and backward commits, a minute.",
                "short",
                {
                    "{{topic}} rebalances": f"60 * {query_rate('topic', 'consumer_rebalances_total', MATCHERS)}",
                    "{{topic}} rewinds": f"60 * {query_rate('topic', 'consumer_rewinds_total', MATCHERS)}",
                },
            )
        )
        .with_panel(
            build_graph(
                "Skipped offsets",
                "Deleted unread since kfresh started, and committed past the end of the log.",
                "short",
                {
                    "expired unread": query_total("consumer_expired_offsets_total"),
                    "ahead of the log": query_total("consumer_ahead_of_log"),
                },
            )
        )
        .with_panel(
            build_graph(
                "End-to-end freshness",
                "The age of its data, counted from the pipeline's first topic. Empty without an upstream stage.",
                "s",
                {
                    "{{topic}}": merge_replicas("topic", "consumer_end_to_end_lag_seconds", MATCHERS),
                    "{{topic}} at least": merge_replicas("topic", "consumer_end_to_end_min_lag_seconds", MATCHERS),
                    "{{topic}} objective": merge_replicas("topic", "consumer_end_to_end_objective_seconds", MATCHERS),
                },
            )
        )
    )
