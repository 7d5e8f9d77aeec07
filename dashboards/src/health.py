"""The health dashboard: kfresh's own metrics per instance."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from frame import create_dashboard
from panels import build_graph, build_stat
from query import TARGET, merge_replicas, select_metric


def build_dashboard() -> Dashboard:
    def query_per_instance(name: str) -> str:
        return merge_replicas("instance", name)

    def query_rate(by: str, name: str) -> str:
        return f"sum by ({by}) (rate({select_metric(name)}[$__rate_interval]))"

    def query_process(expr: str) -> str:
        return f"{expr} and on (namespace, job, instance) {select_metric('up')}"

    up_shards = f"{select_metric('shards')} and ignoring (kfresh_shard) {select_metric('up')} == 1"
    blind = f"max({select_metric('shards')}) - (count(max by (kfresh_shard) ({up_shards})) or vector(0))"
    unavailable = merge_replicas("topic, reason", "topic_unavailable_partitions")
    all_available = f"label_replace(max({select_metric('unavailable_partitions')}) == 0, 'topic', 'none', '', '')"
    instance = "{{instance}}"
    return (
        create_dashboard("health", "Whether kfresh can see the cluster, and what that costs.")
        .with_panel(
            build_stat("Instances polling", "Those whose last poll reached the cluster.", f"sum({select_metric('up')})")
        )
        .with_panel(build_stat("Blind shards", "Shards with no such instance.", blind, red_from=1))
        .with_panel(build_stat("Brokers", "In the cluster's metadata.", f"max({select_metric('brokers')})"))
        .with_panel(
            build_stat(
                "Unreachable brokers",
                "As the worst-placed instance sees it.",
                f"max({select_metric('brokers_unreachable')})",
                red_from=1,
            )
        )
        .with_panel(
            build_stat(
                "Failed reloads",
                "Instances still running an older policy.",
                f"sum(1 - {select_metric('policy_reload_successful')})",
                red_from=1,
            )
        )
        .with_panel(
            build_stat(
                "Dropped series", "Left out by --max-series.", f"max({select_metric('dropped_series')})", red_from=1
            )
        )
        .with_panel(
            build_graph(
                "Unavailable partitions",
                "Without a leader or under min.insync.replicas, for the ten topics with the most.",
                "short",
                {"{{topic}} {{reason}}": f"topk(10, {unavailable}) or {all_available}"},
                width=24,
            )
        )
        .with_panel(
            build_graph(
                "Poll duration",
                "It should stay well under the interval.",
                "s",
                {
                    instance: query_per_instance("poll_duration_seconds"),
                    "interval": f"min({select_metric('poll_interval_seconds')})",
                },
            )
        )
        .with_panel(
            build_graph(
                "Data age",
                "Since the last successful poll.",
                "s",
                {instance: f"time() - {query_per_instance('last_poll_timestamp_seconds')}"},
            )
        )
        .with_panel(
            build_graph(
                "Requests",
                "To Kafka, from all instances.",
                "reqps",
                {"{{operation}}": query_rate("operation", "requests_total")},
            )
        )
        .with_panel(
            build_graph(
                "Errors",
                "A second, from all instances.",
                "short",
                {"{{operation}} {{reason}}": query_rate("operation, reason", "errors_total")},
            )
        )
        .with_panel(
            build_graph(
                "Record bytes read",
                "Probes and samples share --read-budget; the audit reads its topics whole.",
                "Bps",
                {"{{purpose}}": query_rate("purpose", "read_bytes_total")},
            )
        )
        .with_panel(
            build_graph(
                "Reads put off",
                "A second, because the byte budget was spent.",
                "short",
                {instance: query_rate("instance", "reads_deferred_total")},
            )
        )
        .with_panel(
            build_graph(
                "CPU",
                "Of one core, for all the clusters in a process.",
                "percentunit",
                {instance: query_process(f"rate(process_cpu_seconds_total{{{TARGET}}}[$__rate_interval])")},
                width=8,
            )
        )
        .with_panel(
            build_graph(
                "Memory",
                "Resident.",
                "bytes",
                {instance: query_process(f"process_resident_memory_bytes{{{TARGET}}}")},
                width=8,
            )
        )
        .with_panel(
            build_graph(
                "Series", "Served for this cluster.", "short", {instance: query_per_instance("series")}, width=8
            )
        )
    )
