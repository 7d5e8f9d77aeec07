//! Metrics of the external causes that block consumers: unavailable partitions and open
//! transactions.

use std::collections::BTreeMap;

use super::family::ScrapeWriter;
use crate::metrics::catalog as metric;
use crate::model::{Partition, Snapshot, Status, Transaction};

pub fn write_outage_metrics(scrape: &mut ScrapeWriter) {
    scrape.write_family(&metric::TOPIC_UNAVAILABLE, |out, snapshot| {
        let mut counts = BTreeMap::<_, usize>::new();
        for entry in snapshot
            .unavailable_partitions
            .as_deref()
            .unwrap_or_default()
        {
            let labels = [&*entry.topic, entry.unavailability.as_str()];
            *counts.entry(labels).or_default() += 1;
        }
        for (labels, count) in counts {
            out.set_labels(&labels).write_value(count);
        }
    });
    scrape.write_family(&metric::BLOCKING_TRANSACTION, |out, snapshot| {
        for ((topic, partition), transaction) in list_blocking_transactions(snapshot) {
            let producer_id = transaction.producer_id.map(|id| id.to_string());
            out.set_labels(&[
                topic,
                producer_id.as_deref().unwrap_or_default(),
                transaction.transactional_id.as_deref().unwrap_or_default(),
            ])
            .write_partition_value(partition, 1);
        }
    });
}

/// Returns one transaction for each partition, regardless of the number of groups that it blocks.
fn list_blocking_transactions(snapshot: &Snapshot) -> BTreeMap<(&str, Partition), &Transaction> {
    let subscriptions = snapshot
        .groups
        .iter()
        .flat_map(|group| &group.subscriptions);
    subscriptions
        .flat_map(|subscription| {
            (subscription.partitions.iter())
                .filter(|partition| partition.status == Status::Blocked)
                .filter_map(|partition| {
                    let transaction = partition.backlog.as_ref()?.transaction.as_deref()?;
                    Some((
                        (subscription.get_topic_label(), partition.partition),
                        transaction,
                    ))
                })
        })
        .collect()
}
