//! Estimates the series count and fetch bandwidth of monitoring a cluster.

use crate::kafka::{Admin, recent};
use crate::model::check::{AuditCost, CostEstimate};
use crate::model::{Snapshot, TopicMetadata};
use crate::monitor::options::MonitorOptions;

pub fn estimate_cost(
    admin: &Admin,
    options: &MonitorOptions,
    snapshot: &Snapshot,
    topics: &[TopicMetadata],
    series_count: usize,
    max_series: usize,
) -> anyhow::Result<CostEstimate> {
    let reads_records = options.engine.read_records.allows(true);
    let audited = topics.iter().filter(|topic| {
        reads_records
            && options
                .policy
                .resolve_topic_policy(&topic.name)
                .is_audited()
    });
    let audited: Vec<_> = audited.collect();
    let mut samples = vec![(0, 0); audited.len()];
    recent::fetch_recent_records(
        admin,
        &mut options.create_fetcher()?,
        &audited,
        |index, record, _| {
            let (record_count, byte_count) = &mut samples[index];
            *record_count += 1;
            *byte_count += record.get_size();
        },
    );
    let audited = audited
        .iter()
        .zip(samples)
        .map(|(topic, (record_count, byte_count))| {
            let rates = snapshot
                .find_topic(&topic.name)
                .map(|topic| &topic.traffic.rates);
            let rates = rates.filter(|rates| !rates.is_empty());
            let rate = rates.and_then(|rates| rates.iter().copied().sum::<Option<f64>>());
            let size = (record_count > 0).then(|| byte_count as f64 / f64::from(record_count));
            AuditCost {
                topic: topic.name.clone(),
                records_per_second: rate,
                bytes_per_second: rate.zip(size).map(|(rate, size)| rate * size),
            }
        });
    Ok(CostEstimate {
        topics: snapshot
            .topics
            .iter()
            .filter(|topic| !topic.partitions.is_empty())
            .count(),
        partitions: snapshot
            .topics
            .iter()
            .map(|topic| topic.partitions.len())
            .sum(),
        groups: snapshot.groups.len(),
        series: series_count,
        max_series,
        read_budget_bytes_per_second: if reads_records {
            options.fetch_budget.bytes_per_second
        } else {
            0
        },
        startup_budget_bytes: if reads_records {
            options.fetch_budget.startup_bytes
        } else {
            0
        },
        audited: audited.collect(),
    })
}
