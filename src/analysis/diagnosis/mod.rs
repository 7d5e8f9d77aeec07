//! Derives a cause, its evidence and a remedy from the symptom of a lagging group.

mod context;
mod deferred;
mod external;
mod hot_partition;
mod membership;
mod progressing;
mod share;
mod stuck;
#[cfg(test)]
pub(crate) mod tests;
mod upstream;

use context::DiagnosisContext;
pub use deferred::defer_causes;
pub use external::OUTAGE_REMEDY;
pub use upstream::diagnose_stage;

use crate::model::diagnosis::{Diagnosis, LateCause, Symptom};
use crate::model::{GroupSnapshot, Status, SubscriptionSnapshot, Time, TopicSnapshot};
use crate::support::format::describe_reason;

/// `None` unless the subscription is late or a partition is behind.
pub fn diagnose_subscription(
    group: &GroupSnapshot,
    subscription: &SubscriptionSnapshot,
    topic: Option<&TopicSnapshot>,
    now: Time,
) -> Option<Diagnosis> {
    if subscription.status == Status::Missing {
        return Some(membership::diagnose_missing_consumer(
            group,
            subscription,
            topic,
        ));
    }
    let assessment = subscription.assessment?;
    let context = DiagnosisContext {
        group,
        subscription,
        topic,
        worst: subscription.find_partition(assessment.partition)?,
        throughput: assessment.member_throughput,
        now,
    };
    let mut diagnosis = context.select_diagnosis(assessment.symptom);
    diagnosis.provisional = assessment.is_provisional || !subscription.late;
    if group.is_share_group() {
        context.adapt_to_share_group(&mut diagnosis);
    }
    diagnosis.evidence.splice(..0, context.describe_lag());
    diagnosis.evidence.extend(context.describe_risks());
    Some(diagnosis)
}

impl DiagnosisContext<'_> {
    fn select_diagnosis(&self, symptom: Symptom) -> Diagnosis {
        match symptom {
            Symptom::PartitionUnavailable(outage) => self.diagnose_partition_outage(outage),
            Symptom::OffsetsUnavailable(partition, outage) => {
                self.diagnose_offsets_outage(partition, outage)
            }
            Symptom::OpenTransaction => self.diagnose_open_transaction(),
            Symptom::Unsubscribed => {
                membership::diagnose_unsubscribed_topic(self.group, self.subscription)
            }
            Symptom::Churn => self.diagnose_churn(),
            Symptom::Eviction => self.diagnose_eviction(),
            Symptom::NoMembers => self.diagnose_no_members(),
            Symptom::Unassigned => self.diagnose_unassigned_partitions(),
            Symptom::Rebalancing => self.diagnose_rebalancing(),
            Symptom::Hang => self.diagnose_hang(),
            Symptom::Skipped => self.diagnose_skipped_partition(),
            Symptom::NoCommits => self.diagnose_no_commits(),
            Symptom::AwaitingCommit => self.diagnose_long_commit_interval(),
            Symptom::Overloaded => self.diagnose_overload(),
            Symptom::UnevenBacklog => self.diagnose_uneven_backlog(),
            Symptom::FirstBatch | Symptom::Draining => self.diagnose_burst(),
            Symptom::Unmeasured => diagnose_unmeasured_partitions(self.group, self.subscription),
        }
    }
}

fn diagnose_unmeasured_partitions(
    group: &GroupSnapshot,
    subscription: &SubscriptionSnapshot,
) -> Diagnosis {
    let mut reasons: Vec<_> = subscription
        .partitions
        .iter()
        .filter_map(|state| state.reason)
        .collect();
    reasons.extend(group.error);
    reasons.sort_unstable();
    reasons.dedup();
    Diagnosis::new(
        LateCause::Unknown,
        "Too little could be measured to name a cause.".into(),
        (reasons.into_iter())
            .map(|reason| {
                format!(
                    "A measurement is missing because {}.",
                    describe_reason(reason)
                )
            })
            .collect(),
        "Run kfresh check, which names missing ACLs and brokers that do not respond.".into(),
    )
}
