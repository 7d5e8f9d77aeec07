//! Declares every metric, for the exposition, the reference page, and the rule and dashboard
//! checks.

#[derive(Debug)]
pub struct Metric {
    pub name: &'static str,
    pub labels: &'static [&'static str],
    pub help: &'static str,
}

impl Metric {
    pub fn get_type(&self) -> &'static str {
        if self.name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        }
    }
}

macro_rules! catalog {
    ($($id:ident = $name:literal [$($label:ident),*] $help:literal;)+) => {
        $(pub static $id: Metric = Metric {
            name: concat!("kfresh_", $name),
            labels: &["kafka_cluster", $(stringify!($label)),*],
            help: $help,
        };)+

        pub static ALL: &[&Metric] = &[&BUILD_INFO, &LOG_LINES_DROPPED, $(&$id),+];
    };
}

pub static BUILD_INFO: Metric = Metric {
    name: "kfresh_build_info",
    labels: &["version"],
    help: "1, with the running version.",
};

pub static LOG_LINES_DROPPED: Metric = Metric {
    name: "kfresh_log_lines_dropped_total",
    labels: &[],
    help: "Log lines dropped because standard error was closed, full or too slow.",
};

catalog! {
    UP = "up" [] "1 if the last poll reached the cluster, else 0.";
    LAST_POLL = "last_poll_timestamp_seconds" [] "When the last successful poll ended.";
    POLL_INTERVAL = "poll_interval_seconds" [] "The time between polls.";
    WINDOW = "window_seconds" [] "The duration over which rates, skew and stalls are evaluated.";
    POLL_DURATION = "poll_duration_seconds" [] "How long the last poll took.";
    BROKERS = "brokers" [] "Brokers in the cluster's metadata.";
    BROKERS_UNREACHABLE = "brokers_unreachable" [] "Brokers that did not respond in the last poll.";
    UNAVAILABLE = "unavailable_partitions" [] "Partitions of monitored topics and of __consumer_offsets that have no leader or are under min.insync.replicas.";
    SHARDS = "shards" [kfresh_shard] "The number of shards, from each.";
    POLICY_RELOAD = "policy_reload_successful" [] "1 if the active policy is the one on disk, else 0.";
    SERIES = "series" [] "Series served about groups and topics.";
    DROPPED_SERIES = "dropped_series" [] "Per-partition series omitted to stay under the series cap.";
    REQUESTS = "requests_total" [operation] "Requests sent to brokers.";
    REQUESTS_DELAYED = "requests_delayed_total" [] "Requests delayed by the rate limit for each broker.";
    ERRORS = "errors_total" [operation, reason] "Brokers, groups and partitions for which an operation failed.";
    READ_BYTES = "read_bytes_total" [purpose] "Bytes of fetch responses, for probes, samples and the audit.";
    READS_DEFERRED = "reads_deferred_total" [] "Probes and samples deferred by the read budget.";

    LAG = "consumer_lag" [consumer_group, topic, partition] "Offsets between the commit, or the log start offset if that is later, and the high watermark.";
    LAG_SECONDS = "consumer_lag_seconds" [consumer_group, topic, partition] "How long the next record that the group has yet to commit has waited.";
    ASSIGNED = "consumer_partition_assigned" [consumer_group, topic, partition] "1 if a member holds the partition, else 0.";
    OWNER_INFO = "consumer_partition_owner_info" [consumer_group, topic, partition, host, client_id] "1 for the member that holds the partition. Only with --owner-info.";
    MAX_LAG = "consumer_max_lag" [consumer_group, topic] "The largest lag of a partition.";
    MAX_LAG_PARTITION = "consumer_max_lag_partition" [consumer_group, topic] "The number of the partition with the largest lag, while that is above 0.";
    MAX_LAG_SECONDS = "consumer_max_lag_seconds" [consumer_group, topic] "The freshness of the stalest partition.";
    STALENESS_UNCERTAIN = "consumer_staleness_in_doubt" [consumer_group, topic] "1 while all that is past the freshness objective is unread lag that may be only control records.";
    TOTAL_LAG = "consumer_total_lag" [consumer_group, topic] "The sum of the partitions' lags. Absent while a high watermark is unknown.";
    UNMEASURED = "consumer_unmeasured_partitions" [consumer_group, topic] "Partitions that the rollups omit, or only bound from below.";
    UNCOMMITTED = "consumer_uncommitted_partitions" [consumer_group, topic] "Assigned or declared partitions with no commit.";
    INFO = "consumer_info" [consumer_group, topic, owner, severity, declared] "1 for each group and topic that may alert, with the policy's labels and runbook_url.";
    CAUSE = "consumer_cause" [consumer_group, topic, cause] "1 for the diagnosis, while the group is late.";
    EXTERNAL_CAUSE = "consumer_external_cause" [consumer_group, topic] "1 while an unavailable partition or an open transaction explains the lateness, and for up to a window afterwards while the backlog drains. Also while the group drains the backlog of a blamed upstream stage.";
    STATUS = "consumer_status" [consumer_group, topic, status] "1 for the current status.";
    CATCH_UP = "consumer_catch_up_seconds" [consumer_group, topic] "Time until the slowest member drains its backlog. Absent if it will not.";
    HEADROOM = "consumer_retention_headroom_seconds" [consumer_group, topic] "Time until retention deletes unread records. Absent if it will not.";
    EXPIRED = "consumer_expired_offsets_total" [consumer_group, topic] "Offsets deleted before the group committed them.";
    REWINDS = "consumer_rewinds_total" [consumer_group, topic] "Commits that moved back.";
    AHEAD = "consumer_ahead_of_log" [consumer_group, topic] "Offsets by which commits exceed the high watermark.";
    RECORDS = "consumer_records_total" [consumer_group, topic] "Offsets by which commits have advanced.";
    REBALANCES = "consumer_rebalances_total" [consumer_group, topic] "Changes of assignment seen.";
    FRESHNESS_OBJECTIVE = "consumer_freshness_objective_seconds" [consumer_group, topic] "The freshness objective, plus any declared commit interval.";
    FRESHNESS_TARGET = "consumer_freshness_target_ratio" [consumer_group, topic] "The policy's freshnessTarget, from 0 to 1.";
    FRESHNESS_STATE = "consumer_freshness_state" [consumer_group, topic, state] "1 for the current state: within, exceeded or unknown. Only with freshnessTarget.";
    FRESHNESS_SECONDS = "consumer_freshness_seconds_total" [consumer_group, topic, state] "Time spent within the freshness objective, with it exceeded, or unknown. Only with freshnessTarget.";
    MAX_LAG_OBJECTIVE = "consumer_max_lag_objective" [consumer_group, topic] "The lag allowed on one partition, plus what arrives in any declared commit interval.";
    MAX_LAG_DECLARED = "consumer_max_lag_declared" [consumer_group, topic] "1 where the policy sets maxLag.";
    END_TO_END_LAG = "consumer_end_to_end_lag_seconds" [consumer_group, topic] "Freshness counted from the pipeline's first topic, over the worst path. Only for a group with an upstream stage. Absent unless every stage is measured.";
    END_TO_END_MIN_LAG = "consumer_end_to_end_min_lag_seconds" [consumer_group, topic] "A lower bound of the end-to-end freshness, while that is absent.";
    END_TO_END_OBJECTIVE = "consumer_end_to_end_objective_seconds" [consumer_group, topic] "The policy's endToEndFreshness.";
    END_TO_END_BLAME = "consumer_end_to_end_blame_seconds" [consumer_group, topic, severity] "While this stage makes a group exceed its endToEndFreshness: that group's end-to-end freshness, with the severity to alert at.";
    LATE_STAGE_INFO = "consumer_late_stage_info" [consumer_group, topic, stage_group, stage_topic] "1 for the blamed stage of a late group in a pipeline.";
    MEMBERS = "consumer_members" [consumer_group] "Members of the group.";
    DESIRED_MEMBERS = "consumer_desired_members" [consumer_group] "Members needed to keep up and meet the objective. The current count where more would not help. Absent when unknown.";
    IDLE_MEMBERS = "consumer_idle_members" [consumer_group] "Members that hold no partition.";
    GROUP_TYPE = "consumer_group_type" [consumer_group, type] "1 for the group's type: classic, consumer, share or streams.";
    GROUP_INFO = "consumer_group_info" [consumer_group, owner, severity, declared] "1 for each group with members, with the policy's labels and runbook_url.";

    PARTITIONS = "topic_partitions" [topic] "Partitions of the topic.";
    TOPIC_UNAVAILABLE = "topic_unavailable_partitions" [topic, reason] "Unavailable partitions of the topic, by reason: no_leader or under_min_isr. Absent at 0.";
    BLOCKING_TRANSACTION = "blocking_transaction_info" [topic, partition, producer_id, transactional_id] "1 while an open transaction blocks a group on the partition. An id is empty while it is unknown.";
    CHECK = "topic_check" [topic, check, owner, severity] "1 for each check that should alert on the topic, with the policy's labels and runbook_url.";
    LAST_FINDING = "last_finding_timestamp_seconds" [topic, consumer_group, kind] "When the latest finding of a kind arrived.";
    SILENCE = "topic_silence_seconds" [topic] "Time since the last append. Only with producer.maxSilence.";
    SILENCE_OBJECTIVE = "topic_silence_objective_seconds" [topic] "The policy's producer.maxSilence.";
    PRODUCED = "producer_records_total" [topic] "Offsets appended.";
    EVENTS = "producer_events_total" [topic, event_type] "Records read by the audit.";
    DISTRIBUTION = "producer_key_distribution" [topic, partition] "The partition's ratio of the topic's traffic over the window.";
    BYTE_DISTRIBUTION = "producer_byte_distribution" [topic, partition] "The partition's estimated ratio of the topic's bytes. Only while a hot partition has an excess of them.";
    NULL_KEYS = "producer_null_key_total" [topic, event_type] "Records read that have no key.";
    BLANK_KEYS = "producer_blank_key_total" [topic, event_type] "Records read whose key is empty or has only spaces.";
    NULL_KEY_RATIO = "producer_null_key_ratio" [topic] "The estimated ratio of records with no key.";
    DISTINCT_KEYS = "producer_distinct_keys" [topic] "The estimated number of distinct keys in the topic's recent traffic.";
    PRODUCER_DELAY = "producer_delay_seconds" [topic] "The delay from records' timestamps to their arrival. Negative for a fast clock.";
    HOT = "hot_partition" [topic, partition, cause] "1 while the partition is hot.";
    HOT_EPISODES = "hot_partition_detected_total" [topic, partition] "Times that the partition has turned hot.";
    HOT_KEY = "hot_key_ratio" [topic, partition, key_hash] "A hot key's ratio of the topic's records.";
    SPLIT_KEYS = "split_keys_total" [topic] "Entities seen on more than one partition.";
    KEY_MISMATCHES = "key_mismatch_total" [topic, event_type] "Records whose key differs from the policy's key field.";
    GAPS = "sequence_gaps_total" [topic, event_type] "Versions that skipped ahead.";
    OUT_OF_ORDER = "sequence_out_of_order_total" [topic, event_type] "Versions that arrived after a later one.";
    DUPLICATES = "sequence_duplicates_total" [topic, event_type] "Versions that arrived again.";
    INVALID_TRANSITIONS = "sequence_invalid_transitions_total" [topic, event_type] "Events that may not follow the one before them.";
    OPEN_GAPS = "sequence_open_gaps" [topic] "Gaps that have neither been filled nor expired.";
    UNDECODABLE = "undecodable_records_total" [topic, reason] "Records that the audit could not decode.";
    AUDIT_COVERAGE = "audit_coverage_ratio" [topic] "The ratio of the topic that the audit checks.";
    AUDIT_HISTORY = "audit_history_ratio" [topic] "The ratio of the last --gap-expiry that was read, while --startup-budget keeps it below 1. Coverage includes it.";
    AUDIT_LAG = "audit_lag_seconds" [topic] "How far the audit trails the log.";
    VIOLATION = "policy_violation" [topic, consumer_group, rule] "1 while a rule of the policy is broken.";
}
