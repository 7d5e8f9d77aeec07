//! Samples the keys in a range of one topic, for `kfresh keys`.

use std::time::Duration;

use anyhow::{Context, ensure};

use super::snapshot::CommandMonitor;
use crate::analysis::skew::KeyAnalysis;
use crate::kafka::{Admin, Fetcher, Lookup};
use crate::model::keys::{KeysReport, expects_keys};
use crate::model::{NameFilter, Offset, Partition, ReadRecords, Reason, TopicMetadata};
use crate::monitor::options::MonitorOptions;
use crate::monitor::sampler;
use crate::support::clock;
use crate::support::format::describe_reason;

const MIN_WINDOW_OFFSETS: f64 = 1000.0;
/// The sample's byte budget equals the daemon's budget for a poll interval of this duration.
const BUDGET_INTERVAL: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq)]
pub enum KeyRange {
    /// The window, or the whole log if the window has fewer than `MIN_WINDOW_OFFSETS` offsets.
    Automatic,
    Last(Duration),
    WholeLog,
}

/// With `target_partition_count`, the report also predicts the effect of a resize to that count.
pub fn analyze_keys(
    options: &MonitorOptions,
    topic_name: &str,
    range: KeyRange,
    target_partition_count: Option<u32>,
) -> anyhow::Result<KeysReport> {
    let admin = Admin::connect(&options.client)?;
    let topic = admin.describe_topic(topic_name)?;
    let now = clock::read_wall_clock();
    let create_analysis = |since: Option<Duration>| {
        let lookup = since.map_or(Lookup::Start, |since| Lookup::Timestamp(now - since));
        look_up_start_offsets(&admin, &topic, lookup)
            .map(|offsets| KeyAnalysis::new(topic.clone(), offsets))
    };
    let mut since = match range {
        KeyRange::Automatic => Some(options.engine.timing.window),
        KeyRange::Last(duration) => Some(duration),
        KeyRange::WholeLog => None,
    };
    let mut analysis = create_analysis(since)?;
    if range == KeyRange::Automatic
        && analysis.get_offset_counts().iter().flatten().sum::<f64>() < MIN_WINDOW_OFFSETS
    {
        since = None;
        analysis = create_analysis(since)?;
    }

    let topic_policy = options.policy.resolve_topic_policy(topic_name);
    if let Some(reason) = options
        .engine
        .read_records
        .find_restriction(topic_policy.routing.declared, &topic)
    {
        analysis.record_failure(reason);
    } else {
        let mut builder = analysis.plan_sample(&options.audit.key_hasher);
        let mut fetcher = Fetcher::new(&options.client, options.fetch_budget, BUDGET_INTERVAL)?;
        sampler::fetch_samples(&mut fetcher, std::slice::from_mut(&mut builder));
        analysis.apply_sample(builder);
    }

    // Committed offsets are needed only to list the groups that a resize puts at risk.
    let mut snapshot = Default::default();
    if analysis.has_resize() {
        let mut options = options.clone();
        options.engine.read_records = ReadRecords::None;
        options.engine.scope.topics = NameFilter::from_exact_name(topic_name);
        snapshot = CommandMonitor::start_for_all_shards(options)?
            .collect_snapshot(1, 0)
            .context("cannot read the groups' commits")?;
    }
    let traffic = analysis.build_snapshot(&snapshot);
    Ok(KeysReport {
        topic: topic.name,
        since_seconds: since.map(|since| since.as_secs_f64()),
        offsets: analysis.get_offset_counts().to_vec(),
        needs_keys: expects_keys(topic_policy.key_required, traffic.is_mostly_keyed()),
        traffic,
        prediction: target_partition_count.and_then(|count| analysis.predict_resize(count)),
        key_secret_set: !options.audit.key_hasher.is_random,
    })
}

/// Returns start offsets by partition index: the high watermark if no record matches `lookup`.
fn look_up_start_offsets(
    admin: &Admin,
    topic: &TopicMetadata,
    lookup: Lookup,
) -> anyhow::Result<Vec<Option<Offset>>> {
    let leaders = (0..).map(Partition).zip(&topic.partitions);
    let leaders = leaders
        .filter_map(|(partition, metadata)| Some((&*topic.name, partition, metadata.leader?)));
    let leaders: Vec<_> = leaders.collect();
    let mut start_offsets = vec![None; topic.partitions.len()];
    let mut last_error = Reason::NoLeader;
    for ((_, partition, _), result) in leaders.iter().zip(admin.list_offsets(&leaders, lookup)) {
        match topic.partitions[partition.as_index()]
            .high_watermark
            .and_then(|end| Ok(result?.unwrap_or(end.offset)))
        {
            Ok(start) => start_offsets[partition.as_index()] = Some(start),
            Err(reason) => last_error = reason,
        }
    }
    ensure!(
        start_offsets.iter().any(Option::is_some),
        "cannot read the offsets of {:?}, because {}",
        topic.name,
        describe_reason(last_error)
    );
    Ok(start_offsets)
}
