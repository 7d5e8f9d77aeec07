//! kafka_exporter's metrics, with its names and labels. Series that it reports as -1 are omitted.

use std::sync::Arc;

use super::text::{SampleValue, TextWriter};
use crate::model::Shard;
use crate::model::{
    GroupPartitionSnapshot, Offset, PartitionSnapshot, Snapshot, Status, SubscriptionSnapshot,
};

/// The metric name, help text and value getter.
type Gauge<T> = (&'static str, &'static str, fn(&T) -> Option<i64>);

const PER_PARTITION: [Gauge<PartitionSnapshot>; 7] = [
    (
        "kafka_topic_partition_current_offset",
        "The end of the log.",
        |p| Some(p.high_watermark?.0),
    ),
    (
        "kafka_topic_partition_oldest_offset",
        "The start of the log.",
        |p| Some(p.log_start?.0),
    ),
    (
        "kafka_topic_partition_leader",
        "The id of the leader.",
        |p| Some(p.leader?.into()),
    ),
    (
        "kafka_topic_partition_replicas",
        "Replicas assigned.",
        |p| Some(p.replicas.count.into()),
    ),
    (
        "kafka_topic_partition_in_sync_replica",
        "Replicas in sync.",
        |p| Some(p.replicas.in_sync.into()),
    ),
    (
        "kafka_topic_partition_leader_is_preferred",
        "1 if the first replica leads, else 0.",
        |p| Some(p.replicas.leader_is_preferred.into()),
    ),
    (
        "kafka_topic_partition_under_replicated_partition",
        "1 if a replica is out of sync, else 0.",
        |p| Some((p.replicas.in_sync < p.replicas.count).into()),
    ),
];

const PER_GROUP_PARTITION: [Gauge<GroupPartitionSnapshot>; 2] = [
    (
        "kafka_consumergroup_current_offset",
        "The committed offset.",
        |partition| Some(partition.commit?.0),
    ),
    (
        "kafka_consumergroup_lag",
        "Offsets between the commit and the end.",
        |partition| partition.lag,
    ),
];

const PER_SUBSCRIPTION: [Gauge<SubscriptionSnapshot>; 2] = [
    (
        "kafka_consumergroup_current_offset_sum",
        "The sum of the committed offsets.",
        sum_commits,
    ),
    (
        "kafka_consumergroup_lag_sum",
        "The sum of the partitions' lags.",
        |subscription| sum_commits(subscription).and(subscription.total_lag),
    ),
];

/// `None` unless every high watermark is known: a partial sum would look like a counter reset.
fn sum_commits(subscription: &SubscriptionSnapshot) -> Option<i64> {
    if subscription
        .partitions
        .iter()
        .any(|partition| partition.high_watermark.is_none())
    {
        return None;
    }
    let commits = subscription
        .partitions
        .iter()
        .filter_map(|partition| partition.commit);
    commits
        .map(|Offset(offset)| offset)
        .reduce(i64::saturating_add)
}

/// Writes one cluster's samples of one metric family.
struct FamilyWriter<'a> {
    out: &'a mut TextWriter,
    /// The `kafka_cluster` label, set only with multiple clusters.
    cluster: Option<(&'static str, &'a str)>,
}

impl FamilyWriter<'_> {
    fn set_labels(&mut self, labels: &[(&str, &str)]) -> &mut Self {
        self.out
            .set_labels(labels.iter().copied().chain(self.cluster));
        self
    }

    fn write_value(&mut self, partition: Option<u32>, value: Option<impl SampleValue>) {
        if let Some(value) = value {
            self.out.write_value(partition, value);
        }
    }
}

pub fn write_compat_metrics(snapshots: &[Arc<Snapshot>], shard: Shard, out: &mut TextWriter) {
    let mut write_family = |name, help, write: &dyn Fn(&mut FamilyWriter, &Snapshot)| {
        out.begin_family(name, help, "gauge");
        for snapshot in snapshots {
            let cluster = (snapshots.len() > 1).then_some(("kafka_cluster", &*snapshot.cluster));
            write(&mut FamilyWriter { out, cluster }, snapshot);
        }
    };
    // Only shard 0 exports these, so that a sum across shards counts each broker once.
    if shard.index == 0 {
        write_family(
            "kafka_brokers",
            "Brokers in the cluster.",
            &|out, cluster| {
                let count = Some(cluster.brokers.len()).filter(|_| cluster.up);
                out.set_labels(&[]).write_value(None, count);
            },
        );
        write_family(
            "kafka_broker_info",
            "1 for each broker.",
            &|out, cluster| {
                for broker in cluster.brokers.iter().filter(|_| cluster.up) {
                    let labels = [
                        ("address", &*broker.address),
                        ("id", &broker.id.to_string()),
                    ];
                    out.set_labels(&labels).write_value(None, Some(1));
                }
            },
        );
    }
    write_family(
        "kafka_topic_partitions",
        "Partitions in the topic.",
        &|out, cluster| {
            for topic in &cluster.topics {
                let count = Some(topic.partitions.len()).filter(|count| *count > 0);
                out.set_labels(&[("topic", &topic.name)])
                    .write_value(None, count);
            }
        },
    );
    for (name, help, get_value) in PER_PARTITION {
        write_family(name, help, &|out, cluster| {
            for topic in &cluster.topics {
                out.set_labels(&[("topic", &topic.name)]);
                for (number, partition) in (0..).zip(&topic.partitions) {
                    out.write_value(Some(number), get_value(partition));
                }
            }
        });
    }
    write_family(
        "kafka_consumergroup_members",
        "Members of the group.",
        &|out, cluster| {
            for group in cluster.groups.iter().filter(|group| group.is_home_shard) {
                let is_missing =
                    |subscription: &SubscriptionSnapshot| subscription.status == Status::Missing;
                let only_declared =
                    !group.subscriptions.is_empty() && group.subscriptions.iter().all(is_missing);
                let members = group
                    .members
                    .filter(|members| *members > 0 || !only_declared);
                out.set_labels(&[("consumergroup", &group.id)])
                    .write_value(None, members);
            }
        },
    );
    for (name, help, get_value) in PER_GROUP_PARTITION {
        write_family(name, help, &|out, cluster| {
            for (labels, subscription) in iter_subscriptions(cluster) {
                out.set_labels(&labels);
                for partition in subscription.partitions.iter() {
                    out.write_value(Some(partition.partition.0), get_value(partition));
                }
            }
        });
    }
    for (name, help, get_value) in PER_SUBSCRIPTION {
        write_family(name, help, &|out, cluster| {
            for (labels, subscription) in iter_subscriptions(cluster) {
                out.set_labels(&labels)
                    .write_value(None, get_value(subscription));
            }
        });
    }
}

fn iter_subscriptions(
    cluster: &Snapshot,
) -> impl Iterator<Item = ([(&str, &str); 2], &SubscriptionSnapshot)> {
    cluster.groups.iter().flat_map(|group| {
        let subscriptions = group.subscriptions.iter();
        subscriptions.map(|subscription| {
            (
                [
                    ("consumergroup", &*group.id),
                    ("topic", subscription.get_topic_label()),
                ],
                subscription,
            )
        })
    })
}
