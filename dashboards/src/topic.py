"""The topic dashboard: traffic per partition, hot keys and consumer groups."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from frame import build_single_variable, create_dashboard
from overview import build_group_table
from panels import Column, build_graph, build_heatmap, build_stat, build_table
from query import merge_replicas, query_label, query_rate, select_metric

TOPIC = 'topic="$topic"'


def build_dashboard() -> Dashboard:
    def query_value(name: str) -> str:
        return f"max({select_metric(name, TOPIC)})"

    rate = query_rate("topic", "producer_records_total", TOPIC)
    shares = merge_replicas("partition", "producer_key_distribution", TOPIC)
    byte_shares = merge_replicas("partition", "producer_byte_distribution", TOPIC)
    return (
        create_dashboard("topic", "Skew, hot keys and consumers of one topic.")
        .with_variable(build_single_variable("topic", "topic", select_metric("topic_partitions")))
        .with_panel(build_stat("Partitions", "The live count.", query_value("topic_partitions")))
        .with_panel(build_stat("Records a second", "Offsets appended, transaction markers included.", rate))
        .with_panel(
            build_stat(
                "Busiest partition",
                "Its share of the topic's traffic.",
                query_value("producer_key_distribution"),
                "percentunit",
            )
        )
        .with_panel(build_stat("Distinct keys", "Estimated from the sample.", query_value("producer_distinct_keys")))
        .with_panel(
            build_stat(
                "Null keys", "Their share of sampled records.", query_value("producer_null_key_ratio"), "percentunit"
            )
        )
        .with_panel(
            build_stat(
                "Producer delay",
                "How much older a record's timestamp is than its arrival.",
                query_value("producer_delay_seconds"),
                "s",
            )
        )
        .with_panel(
            build_heatmap(
                "Traffic by partition",
                "Each partition's share of the topic. An even topic is one colour.",
                "percentunit",
                shares,
                "{{partition}}",
            )
        )
        .with_panel(
            build_heatmap(
                "Bytes by partition",
                "Each partition's estimated share of the topic's bytes. Empty unless the topic is skewed in bytes.",
                "percentunit",
                byte_shares,
                "{{partition}}",
            )
        )
        .with_panel(
            build_table(
                "Hot partitions",
                "Over twice the others' mean records or bytes for most of the window.",
                {"partition": "Partition", "cause": "Cause"},
                [
                    Column(
                        "Share of topic",
                        f"{shares} and on (partition) {select_metric('hot_partition', TOPIC)}",
                        "percentunit",
                    ),
                    Column(
                        "Share of bytes",
                        f"{byte_shares} and on (partition) {select_metric('hot_partition', TOPIC)}",
                        "percentunit",
                    ),
                    Column("Cause", query_label("partition", "cause", "hot_partition", TOPIC)),
                ],
                width=12,
            )
        )
        .with_panel(
            build_table(
                "Hot keys",
                "Confirm a suspect with `kfresh hash-key`. Replicas agree only if they share a key secret.",
                {"key_hash": "Key hash", "partition": "Partition"},
                [
                    Column(
                        "Share of topic", merge_replicas("key_hash, partition", "hot_key_ratio", TOPIC), "percentunit"
                    )
                ],
                width=12,
            )
        )
        .with_panel(build_graph("Traffic", "Offsets appended a second.", "short", {"{{topic}}": rate}, width=8))
        .with_panel(
            build_graph(
                "Key shares",
                "The top keys, and records with none.",
                "percentunit",
                {
                    "{{key_hash}}": merge_replicas("key_hash", "hot_key_ratio", TOPIC),
                    "null keys": query_value("producer_null_key_ratio"),
                },
                width=8,
            )
        )
        .with_panel(
            build_graph(
                "Silence",
                "Since the last append. Only where the policy sets maxSilence.",
                "s",
                {
                    "silence": query_value("topic_silence_seconds"),
                    "limit": query_value("topic_silence_objective_seconds"),
                },
                width=8,
            )
        )
        .with_panel(build_group_table("Consumers", TOPIC))
    )
