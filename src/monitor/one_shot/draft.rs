//! Drafts a policy from a cluster's topics, groups and recent records, for `kfresh init`.

use std::collections::BTreeMap;

use anyhow::Context;

use super::snapshot::CommandMonitor;
use crate::analysis::field_inference::{FieldInferrer, InferredFields};
use crate::analysis::policy_draft::PolicyDraft;
use crate::kafka::{Admin, Fetcher, recent};
use crate::model::{Name, Reason, Record};
use crate::monitor::fetch_worker::open_connections;
use crate::monitor::options::MonitorOptions;

/// The number of topics whose samples are in memory at the same time.
const TOPICS_PER_BATCH: usize = 500;

/// The number of topics that could not be sampled, by reason.
pub type FailureCounts = BTreeMap<Reason, usize>;

pub fn draft_policy(options: &MonitorOptions) -> anyhow::Result<(PolicyDraft, FailureCounts)> {
    let mut monitor_options = options.clone();
    monitor_options.command.skips_key_samples = true;
    let monitor = CommandMonitor::start_for_all_shards(monitor_options)?;
    let collect_snapshot = |fetched_poll_count| {
        (monitor.collect_snapshot(1, fetched_poll_count)).context("cannot reach Kafka")
    };
    let (admin, fetcher) = (Admin::connect(&options.client)?, options.create_fetcher()?);
    let mut clients = options
        .engine
        .read_records
        .allows(false)
        .then_some((admin, fetcher));
    if let Some((admin, fetcher)) = &mut clients {
        open_connections(admin, fetcher);
    }
    let mut snapshot = collect_snapshot(0)?;
    let names = Vec::from_iter(PolicyDraft::new(&snapshot).topics.into_keys());
    let (mut fields, failure_counts) = match &mut clients {
        Some((admin, fetcher)) => infer_fields(admin, fetcher, &names)?,
        None => Default::default(),
    };
    // Ages are needed only to omit abandoned subscriptions, which have no members.
    let has_unassigned_subscription = (snapshot.groups.iter())
        .flat_map(|group| &group.subscriptions)
        .any(|subscription| subscription.members.unwrap_or(0) == 0);
    if has_unassigned_subscription {
        snapshot = collect_snapshot(1)?;
    }
    let mut draft = PolicyDraft::new(&snapshot);
    for (name, topic) in &mut draft.topics {
        topic.inferred_fields = fields.remove(name).unwrap_or_default();
    }
    Ok((draft, failure_counts))
}

fn infer_fields(
    admin: &Admin,
    fetcher: &mut Fetcher,
    names: &[Name],
) -> anyhow::Result<(BTreeMap<Name, InferredFields>, FailureCounts)> {
    let (mut fields, mut failure_counts) = (BTreeMap::new(), FailureCounts::new());
    for names in names.chunks(TOPICS_PER_BATCH) {
        let topics = admin.describe_topics(names)?;
        let topics: Vec<_> = topics.iter().flatten().collect();
        let mut inferrers: Vec<_> = topics.iter().map(|_| FieldInferrer::default()).collect();
        for reason in
            recent::fetch_recent_records(admin, fetcher, &topics, |index, record, payload| {
                inferrers[index].add_record(&Record {
                    partition: record.partition,
                    offset: record.offset,
                    timestamp: record.timestamp,
                    key: record.key,
                    payload,
                })
            })
        {
            *failure_counts.entry(reason).or_default() += 1;
        }
        for (topic, inferrer) in topics.iter().zip(inferrers) {
            fields.insert(topic.name.clone(), inferrer.infer_fields());
        }
    }
    Ok((fields, failure_counts))
}
