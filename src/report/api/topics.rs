//! The API representation of the topic list and of one topic's details.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use serde::Serialize;
use utoipa::ToSchema;

use super::problems::{Problem, build_problem};
use super::query::{MAX_LIMIT, Page, Query, Sort, matches_filter, to_sort_key};
use super::violations::{Violation, list_topic_violations};
use crate::analysis::problems::{self, ProblemKind};
use crate::model::audit::{AuditSnapshot, CheckedCounts};
use crate::model::keys::{HotKey, PartitionerRatio, ResizeSnapshot, SkewCause, SplitSnapshot};
use crate::model::{
    AlertRouting, BrokerId, Check, Name, Offset, Partition, Snapshot, TopicSnapshot,
};
use crate::support::format::describe_reason;

/// The maximum length of `TopicSummary::problems` in the topic list.
const MAX_ROW_PROBLEMS: usize = 20;

#[derive(Debug, Serialize, ToSchema)]
pub struct TopicSummary {
    #[schema(value_type = String)]
    name: Name,
    #[schema(value_type = String)]
    owner: Name,
    /// `None` if the topic does not exist or is not visible to the principal.
    partition_count: Option<usize>,
    /// Offsets per second over the window.
    rate: Option<f64>,
    /// The busiest partition's ratio of `rate`.
    busiest_share: Option<f64>,
    hot_partitions: usize,
    /// The cause of the first hot partition.
    skew_cause: Option<SkewCause>,
    /// The ratio of records with a null or blank key.
    null_key_ratio: Option<f64>,
    /// True if a record without a key alerts.
    needs_keys: bool,
    /// `None` unless the topic is checked for gaps.
    open_gaps: Option<u64>,
    violation_count: usize,
    /// True if nothing was appended for longer than `producer.maxSilence`.
    silent: bool,
    /// The topic's items in `problems`, other than late and unknown groups: the first 20 in a list,
    /// and the first 1,000 for one topic.
    problems: Vec<Problem>,
    problem_count: usize,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Topic {
    #[serde(flatten)]
    overview: TopicSummary,
    policy: Arc<AlertRouting>,
    /// The delay from a record's timestamp to its arrival.
    producer_delay_seconds: Option<f64>,
    silence_seconds: Option<f64>,
    silence_objective_seconds: Option<f64>,
    /// An estimate from the sample.
    distinct_keys: Option<f64>,
    /// The size of the sample behind the key figures.
    sampled_records: u64,
    /// The reason for a missing or partial key sample.
    sample_problem: Option<&'static str>,
    hot_keys: Vec<HotKey>,
    partitioners: Vec<PartitionerRatio>,
    split: Option<SplitSnapshot>,
    split_explanation: Option<&'static str>,
    /// The remedy for `skew_cause`.
    skew_remedy: Option<&'static str>,
    /// `None` once the latest resize is a window old and no group is at risk.
    resize: Option<ResizeSnapshot>,
    /// `None` unless the topic is audited.
    ordering: Option<Ordering>,
    violations: Vec<Violation>,
    /// The rate of every partition, not paginated, for the skew chart.
    rates: Vec<Option<f64>>,
    /// The `byte_share` of every partition, not paginated.
    byte_shares: Vec<Option<f64>>,
    /// The hot partitions.
    hot: Vec<Partition>,
    /// The page of partitions, sorted by descending rate.
    partitions: Page<TopicPartition>,
}

#[derive(Debug, Serialize, ToSchema)]
struct TopicPartition {
    partition: Partition,
    #[schema(value_type = Option<i32>)]
    leader: Option<BrokerId>,
    replicas: u16,
    in_sync: u16,
    /// The log start offset.
    start: Option<Offset>,
    /// The high watermark.
    end: Option<Offset>,
    rate: Option<f64>,
    /// The partition's ratio of the topic's rate.
    share: Option<f64>,
    /// The estimated ratio of the topic's bytes of keys and payloads. `None` without a sample.
    byte_share: Option<f64>,
    /// The cause, if the partition is hot.
    hot: Option<SkewCause>,
}

/// The counters of the ordering audit, since start-up.
#[derive(Debug, Serialize, ToSchema)]
struct Ordering {
    /// The ratio of records that were audited.
    coverage: Option<f64>,
    /// The audit's own lag.
    lag_seconds: Option<f64>,
    split_keys: u64,
    /// Record counts by reason.
    #[schema(value_type = BTreeMap<String, u64>)]
    undecodable: BTreeMap<Name, u64>,
    #[schema(value_type = BTreeMap<String, CheckedCounts>)]
    event_types: BTreeMap<Name, CheckedCounts>,
}

impl From<&AuditSnapshot> for Ordering {
    fn from(audit: &AuditSnapshot) -> Self {
        Self {
            coverage: audit.coverage,
            lag_seconds: audit.lag_seconds,
            split_keys: audit.split_keys,
            undecodable: audit.undecodable.iter().cloned().collect(),
            event_types: audit.iter_checked_counts().collect(),
        }
    }
}

type ProblemsByTopic<'a> = BTreeMap<&'a str, Vec<problems::Problem<'a>>>;

fn group_problems_by_topic(snapshot: &Snapshot) -> ProblemsByTopic<'_> {
    let mut by_topic = ProblemsByTopic::new();
    for problem in problems::list_problems(snapshot) {
        let kind = problem.condition.get_kind();
        if let Some(topic) = problem.topic
            && !matches!(kind, ProblemKind::LateGroup | ProblemKind::UnknownGroup)
        {
            by_topic.entry(topic).or_default().push(problem);
        }
    }
    by_topic
}

/// Returns the topics on which a group matches `status` and `late`, or `None` without those filters.
fn select_topics_by_status<'a>(snapshot: &'a Snapshot, query: &Query) -> Option<HashSet<&'a Name>> {
    let subscriptions = snapshot
        .groups
        .iter()
        .flat_map(|group| &group.subscriptions);
    let matching = subscriptions.filter(|subscription| {
        matches_filter(query.status, subscription.status)
            && matches_filter(query.late, subscription.late)
    });
    (query.status.is_some() || query.late.is_some())
        .then(|| matching.filter_map(|it| it.topic.as_ref()).collect())
}

pub fn list_topics(snapshot: &Snapshot, query: &Query) -> Page<TopicSummary> {
    let (matches_search, problems) = (query.build_matcher(), group_problems_by_topic(snapshot));
    let topics_by_status = select_topics_by_status(snapshot, query);
    let mut matching: Vec<_> = (snapshot.topics.iter())
        .filter(|topic| {
            matches_filter(query.owner.as_deref(), &topic.routing.owner)
                && (topics_by_status.as_ref()).is_none_or(|names| names.contains(&topic.name))
                && matches_search(&[&topic.name, &topic.routing.owner])
        })
        .collect();
    if query.sort != Some(Sort::Name) {
        matching.sort_by_cached_key(|topic| {
            let topic_problems = problems.get(&*topic.name).into_iter().flatten();
            Reverse((
                topic_problems.map(|problem| problem.severity).max(),
                to_sort_key(topic.traffic.compute_total_rate()),
            ))
        });
    }
    query.build_page(matching, |topic| {
        build_summary(snapshot, topic, &problems, MAX_ROW_PROBLEMS)
    })
}

pub fn get_topic(snapshot: &Snapshot, name: &str, query: &Query) -> Option<Topic> {
    let topic = snapshot.find_topic(name)?;
    let overview = build_summary(
        snapshot,
        topic,
        &group_problems_by_topic(snapshot),
        MAX_LIMIT,
    );
    let traffic = &topic.traffic;
    let rate = |index: usize| traffic.rates.get(index).copied().flatten();
    let ratios = traffic.compute_partition_ratios();
    let mut indices: Vec<_> = (0..topic.partitions.len()).collect();
    indices.sort_by_key(|index| Reverse(to_sort_key(rate(*index))));
    let partitions = query.build_page(indices, |index| {
        let (state, partition) = (topic.partitions[index], Partition(index as u32));
        TopicPartition {
            partition,
            leader: state.leader,
            replicas: state.replicas.count,
            in_sync: state.replicas.in_sync,
            start: state.log_start,
            end: state.high_watermark,
            rate: rate(index),
            share: ratios.get(index).copied().flatten(),
            byte_share: traffic.get_byte_share(partition),
            hot: traffic.find_skew_cause(partition),
        }
    });
    Some(Topic {
        skew_remedy: overview.skew_cause.map(SkewCause::get_remedy),
        overview,
        policy: topic.routing.clone(),
        producer_delay_seconds: topic.producer_delay_seconds,
        silence_seconds: topic.silence_seconds,
        silence_objective_seconds: topic.silence_objective_seconds,
        distinct_keys: traffic.distinct_keys,
        sampled_records: traffic.sampled_records,
        sample_problem: traffic.sample_problem.map(describe_reason),
        hot_keys: traffic.hot_keys.clone(),
        partitioners: traffic.partitioners.clone(),
        split: traffic.split,
        split_explanation: traffic.split.map(|split| split.cause.get_explanation()),
        resize: (traffic.resize.as_ref())
            .map(|resize| resize.with_wall_time(snapshot.clock_offset)),
        ordering: topic.audit.as_deref().map(Ordering::from),
        violations: list_topic_violations(snapshot, topic),
        rates: (0..topic.partitions.len()).map(rate).collect(),
        byte_shares: (0..topic.partitions.len() as u32)
            .map(|index| traffic.get_byte_share(Partition(index)))
            .collect(),
        hot: traffic
            .hot
            .iter()
            .map(|&(partition, _)| partition)
            .collect(),
        partitions,
    })
}

fn build_summary(
    snapshot: &Snapshot,
    topic: &TopicSnapshot,
    problems: &ProblemsByTopic,
    max_problems: usize,
) -> TopicSummary {
    let traffic = &topic.traffic;
    let problems = problems.get(&*topic.name).map_or(&[][..], Vec::as_slice);
    TopicSummary {
        name: topic.name.clone(),
        owner: topic.routing.owner.clone(),
        partition_count: Some(topic.partitions.len()).filter(|count| *count > 0),
        rate: traffic.compute_total_rate(),
        busiest_share: traffic
            .compute_partition_ratios()
            .into_iter()
            .flatten()
            .reduce(f64::max),
        hot_partitions: traffic.hot.len(),
        skew_cause: traffic.hot.first().map(|(_, cause)| *cause),
        null_key_ratio: traffic.null_key_ratio,
        needs_keys: topic.find_check(Check::NullKey).is_some(),
        open_gaps: topic.audit.as_ref().and_then(|audit| audit.get_open_gaps()),
        violation_count: topic.violations.len(),
        silent: topic.is_silent(),
        problems: (problems.iter().take(max_problems))
            .map(|problem| build_problem(problem, snapshot))
            .collect(),
        problem_count: problems.len(),
    }
}
