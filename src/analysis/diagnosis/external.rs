//! Diagnoses causes outside the consumer: brokers and producers.

use super::context::DiagnosisContext;
use crate::model::diagnosis::{Diagnosis, LateCause};
use crate::model::{Partition, Status, Unavailability};
use crate::support::format::{describe_transaction, format_count};

pub const OUTAGE_REMEDY: &str = "The brokers' operators must restore the replicas: see \
    KafkaPartitionUnavailable in the runbook. Leave the consumers and their offsets unchanged.";

fn describe_outage(outage: Unavailability) -> String {
    match outage {
        Unavailability::NoLeader => "has no leader".into(),
        Unavailability::UnderMinIsr {
            in_sync,
            min_in_sync,
        } => format!(
            "has {}, below its min.insync.replicas of {min_in_sync}",
            format_count(in_sync, "in-sync replica")
        ),
    }
}

impl DiagnosisContext<'_> {
    pub(super) fn diagnose_partition_outage(&self, outage: Unavailability) -> Diagnosis {
        let partitions = self.subscription.partitions.iter();
        let count = partitions
            .filter(|state| state.status == Status::Unavailable)
            .count();
        Diagnosis::new(
            LateCause::PartitionUnavailable,
            format!(
                "Partition {} {}.",
                self.worst.partition,
                describe_outage(outage)
            ),
            vec![format!(
                "The high watermark cannot advance on {}, so the lag there omits what producers are waiting to write.",
                self.format_partition_count(count)
            )],
            OUTAGE_REMEDY.into(),
        )
    }

    pub(super) fn diagnose_offsets_outage(
        &self,
        partition: Partition,
        outage: Unavailability,
    ) -> Diagnosis {
        Diagnosis::new(
            LateCause::PartitionUnavailable,
            format!(
                "The group cannot commit: partition {partition} of __consumer_offsets {}.",
                describe_outage(outage)
            ),
            vec!["Its consumers may still be handling records.".into()],
            OUTAGE_REMEDY.into(),
        )
    }

    pub(super) fn diagnose_open_transaction(&self) -> Diagnosis {
        let partition = self.worst.partition;
        let transaction = self
            .get_backlog()
            .and_then(|backlog| backlog.transaction.as_deref());
        let at = transaction.map_or_else(
            || self.format_position(),
            |transaction| format!("at offset {}", transaction.first_offset),
        );
        let mut evidence = Vec::from_iter(transaction.map(describe_transaction));
        evidence.push(self.describe_missing_commit());
        evidence.push(
            "A read_committed reader gets nothing past that offset until the transaction ends."
                .into(),
        );
        let action = match transaction.and_then(|transaction| transaction.transactional_id.as_ref())
        {
            Some(_) => "Contact the owner of the producer with that transactional id".into(),
            None => format!(
                "Find the producer with kafka-transactions.sh --bootstrap-server \"$BROKER\" \
                 describe-producers --topic={} --partition {partition}",
                self.subscription.get_topic_label()
            ),
        };
        Diagnosis::new(
            LateCause::OpenTransaction,
            format!("A producer's open transaction blocks partition {partition} {at}."),
            evidence,
            format!(
                "The consumer is waiting as read_committed requires, so leave it and its offsets \
                 unchanged. {action}. A running producer may still commit, and Kafka ends the \
                 transaction after transaction.timeout.ms. If it lasts longer, see \
                 KafkaTransactionBlocking in the runbook."
            ),
        )
    }
}
