"""The ordering dashboard: audit findings and coverage."""

from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.models.common import GraphDrawStyle

from frame import build_multi_variable, create_dashboard
from panels import Column, build_graph, build_table
from query import merge_replicas, query_counter, query_rate, select_metric

TOPICS = 'topic=~"$topic"'
FINDINGS = {
    "Gaps": "sequence_gaps_total",
    "Out of order": "sequence_out_of_order_total",
    "Duplicates": "sequence_duplicates_total",
    "Bad transitions": "sequence_invalid_transitions_total",
    "Key mismatches": "key_mismatch_total",
    "Null keys": "producer_null_key_total",
    "Blank keys": "producer_blank_key_total",
}


def build_dashboard() -> Dashboard:
    kind = "topic, event_type"
    totals = [Column(title, query_counter(kind, name, TOPICS), "short", "-") for title, name in FINDINGS.items()]
    read = Column("Records read", query_counter(kind, "producer_events_total", TOPICS), "short", "-")
    rates = {
        f"{{{{topic}}}} {title.lower()}": f"60 * {query_rate('topic', name, TOPICS)} > 0"
        for title, name in FINDINGS.items()
    }
    split = merge_replicas("topic", "split_keys_total", TOPICS)
    latest = merge_replicas("topic, consumer_group, kind", "last_finding_timestamp_seconds", TOPICS)
    return (
        create_dashboard("ordering", "Whether per-key order is intact, and how much the audit sees.")
        .with_variable(build_multi_variable("topic", "topic", select_metric("topic_partitions")))
        .with_panel(
            build_table(
                "Audited topics",
                "No findings means something only while coverage is near 100% and the audit keeps up.",
                {"topic": "Topic"},
                [
                    Column("Open gaps", merge_replicas("topic", "sequence_open_gaps", TOPICS), "short"),
                    Column("Split keys", f"{split} and on (topic) {select_metric('audit_coverage_ratio')}", "short"),
                    Column("Coverage", merge_replicas("topic", "audit_coverage_ratio", TOPICS), "percentunit"),
                    Column("Audit lag", f"min by (topic) ({select_metric('audit_lag_seconds', TOPICS)})", "s"),
                ],
                width=12,
            )
        )
        .with_panel(
            build_table(
                "Latest findings",
                "The latest of each kind. `kfresh audit TOPIC` lists them with partition and offset.",
                {"topic": "Topic", "kind": "Kind", "consumer_group": "Group"},
                [Column("When", f"1000 * {latest}", "dateTimeFromNow")],
                width=12,
            )
        )
        .with_panel(
            build_table(
                "Findings by event type",
                "Totals since kfresh started.",
                {"topic": "Topic", "event_type": "Event type"},
                [*totals, read],
            )
        )
        .with_panel(
            build_graph(
                "Findings a minute", "A rate misses the very first of a kind; the tables do not.", "short", rates
            )
            .draw_style(GraphDrawStyle.BARS)
            .fill_opacity(60)
        )
        .with_panel(
            build_graph(
                "Open gaps",
                "Gaps neither filled nor expired.",
                "short",
                {"{{topic}}": merge_replicas("topic", "sequence_open_gaps", TOPICS)},
            )
        )
        .with_panel(
            build_table(
                "Policy violations",
                "Where the cluster and the policy disagree.",
                {"topic": "Topic", "consumer_group": "Group", "rule": "Rule"},
                [Column("Broken", merge_replicas("topic, consumer_group, rule", "policy_violation", TOPICS))],
                width=12,
            )
        )
        .with_panel(
            build_graph(
                "Undecodable records",
                "Totals since kfresh started. These were not checked.",
                "short",
                {"{{topic}} {{reason}}": query_counter("topic, reason", "undecodable_records_total", TOPICS)},
            )
        )
    )
