//! Per-partition metrics, the only series that `max_series` can drop.

use std::cmp::Reverse;

use super::ExpositionOptions;
use super::family::{FamilyWriter, ScrapeWriter};
use crate::metrics::catalog::{self as metric, Metric};
use crate::model::{
    GroupPartitionSnapshot, Partition, Snapshot, SubscriptionSnapshot, TopicSnapshot,
};
use crate::report::text::SampleValue;

const SMALL_LAG: i64 = 100;

/// The selected partitions of one subscription.
type Partitions<'a, 'b> = &'a mut dyn Iterator<Item = &'b GroupPartitionSnapshot>;

/// The per-partition series of one cluster that fit within `max_series`.
struct Selection {
    /// Whether each partition is exported, in `iter_subscriptions` order.
    partitions: Vec<bool>,
    /// Whether each topic's partition traffic ratios are exported.
    topics: Vec<bool>,
    dropped: usize,
}

fn iter_subscriptions(snapshot: &Snapshot) -> impl Iterator<Item = (&str, &SubscriptionSnapshot)> {
    let all = snapshot.groups.iter().flat_map(|group| {
        group
            .subscriptions
            .iter()
            .map(|subscription| (&*group.id, subscription))
    });
    all.filter(|(_, subscription)| subscription.per_partition)
}

fn round_ratio(ratio: f64) -> f64 {
    (ratio * 1e5).round() / 1e5
}

/// Returns each partition's ratio of the traffic, or nothing unless all are known.
fn list_record_ratios(topic: &TopicSnapshot) -> Vec<Option<f64>> {
    let ratios = Some(topic.traffic.compute_partition_ratios());
    (ratios.filter(|ratios| ratios.iter().all(Option::is_some))).unwrap_or_default()
}

fn list_byte_ratios(topic: &TopicSnapshot) -> Vec<Option<f64>> {
    match topic.traffic.is_skewed_in_bytes() {
        true => topic.traffic.byte_shares.clone(),
        false => Vec::new(),
    }
}

/// Selects up to `capacity` series: partitions by descending severity, then traffic ratios. Declared
/// groups are always selected, even beyond `capacity`.
fn select_series(
    snapshot: &Snapshot,
    mut capacity: usize,
    options: &ExpositionOptions,
) -> Selection {
    let count_series = |partition: &GroupPartitionSnapshot| {
        let series = [
            partition.lag.is_some(),
            partition.age.is_some(),
            partition.assigned.is_some(),
            options.owner_info && partition.owner.is_some(),
        ];
        series.into_iter().filter(|&present| present).count()
    };
    let iter_partitions = || {
        iter_subscriptions(snapshot).flat_map(|(_, subscription)| {
            subscription
                .partitions
                .iter()
                .map(move |partition| (subscription, partition))
        })
    };
    let (count, required) = iter_partitions().fold((0, 0), |(count, required), (_, partition)| {
        (count + 1, required + count_series(partition))
    });
    let mut selection = Selection {
        partitions: vec![true; count],
        topics: Vec::new(),
        dropped: 0,
    };
    if required > capacity {
        let ranked = iter_partitions()
            .enumerate()
            .map(|(index, (subscription, partition))| {
                // Quantize age and lag, so that the selection of healthy partitions is stable.
                let age = partition
                    .age
                    .map_or(0.0, |age| age.seconds / snapshot.interval_seconds)
                    as u32;
                let lag = partition
                    .lag
                    .filter(|&lag| age > 0 || lag >= SMALL_LAG)
                    .unwrap_or(0);
                (
                    Reverse((
                        subscription.routing.declared,
                        !subscription.abandoned,
                        partition.status.get_severity_rank(),
                        age,
                        lag,
                    )),
                    index as u32,
                    count_series(partition) as u8,
                )
            });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_unstable();
        for (Reverse((declared, ..)), index, cost) in ranked {
            let fits = declared || (selection.dropped == 0 && usize::from(cost) <= capacity);
            selection.partitions[index as usize] = fits;
            selection.dropped += if fits { 0 } else { cost.into() };
            capacity = capacity.saturating_sub(cost.into());
        }
    } else {
        capacity -= required;
    }
    for topic in &snapshot.topics {
        let cost =
            list_record_ratios(topic).len() + list_byte_ratios(topic).iter().flatten().count();
        selection.topics.push(cost <= capacity);
        match capacity.checked_sub(cost) {
            Some(remaining) => capacity = remaining,
            None => selection.dropped += cost,
        }
    }
    selection
}

/// Returns the number of series dropped by `max_series`, per cluster.
pub fn write_partition_metrics(
    scrape: &mut ScrapeWriter,
    options: &ExpositionOptions,
) -> Vec<usize> {
    if options.rollup_only {
        return vec![0; scrape.snapshots.len()];
    }
    let usage = scrape.snapshots.iter().zip(&scrape.series_counts);
    let selections: Vec<_> = usage
        .map(|(snapshot, &used)| {
            select_series(snapshot, options.max_series.saturating_sub(used), options)
        })
        .collect();
    let mut write_per_partition =
        |metric: &'static Metric, write: &dyn Fn(&mut FamilyWriter, [&str; 2], Partitions)| {
            scrape.write_family(metric, |out, snapshot| {
                let mut selected = selections[out.cluster_index].partitions.iter();
                for (group, subscription) in iter_subscriptions(snapshot) {
                    write(
                        out,
                        [group, subscription.get_topic_label()],
                        &mut subscription
                            .partitions
                            .iter()
                            .filter(|_| selected.next() == Some(&true)),
                    );
                }
            });
        };
    write_per_partition(&metric::LAG, &|out, labels, partitions| {
        write_values(out.set_labels(&labels), partitions, |partition| {
            partition.lag
        })
    });
    write_per_partition(&metric::LAG_SECONDS, &|out, labels, partitions| {
        write_values(out.set_labels(&labels), partitions, |partition| {
            Some(partition.age?.seconds)
        })
    });
    write_per_partition(&metric::ASSIGNED, &|out, labels, partitions| {
        write_values(out.set_labels(&labels), partitions, |partition| {
            partition.assigned
        })
    });
    if options.owner_info {
        write_per_partition(&metric::OWNER_INFO, &|out, [group, topic], partitions| {
            for (partition, owner) in
                partitions.filter_map(|partition| Some((partition, partition.owner.as_ref()?)))
            {
                out.set_labels(&[group, topic, &owner.host, &owner.client_id])
                    .write_partition_value(partition.partition, 1);
            }
        });
    }
    for (metric, list_ratios) in [
        (
            &metric::DISTRIBUTION,
            list_record_ratios as fn(&TopicSnapshot) -> _,
        ),
        (&metric::BYTE_DISTRIBUTION, list_byte_ratios),
    ] {
        scrape.write_family(metric, |out, snapshot| {
            let topics = snapshot
                .topics
                .iter()
                .zip(&selections[out.cluster_index].topics);
            for (topic, _) in topics.filter(|(_, selected)| **selected) {
                out.set_labels(&[&topic.name]);
                for (partition, ratio) in (0..).map(Partition).zip(list_ratios(topic)) {
                    if let Some(ratio) = ratio {
                        out.write_partition_value(partition, round_ratio(ratio));
                    }
                }
            }
        });
    }
    selections
        .iter()
        .map(|selection| selection.dropped)
        .collect()
}

fn write_values<N: SampleValue>(
    out: &mut FamilyWriter,
    partitions: Partitions,
    value: impl Fn(&GroupPartitionSnapshot) -> Option<N>,
) {
    for partition in partitions {
        if let Some(value) = value(partition) {
            out.write_partition_value(partition.partition, value);
        }
    }
}
