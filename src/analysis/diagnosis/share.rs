//! The remedies for share groups, whose members are not limited by the partition count.

use super::context::DiagnosisContext;
use crate::model::diagnosis::{Diagnosis, LateCause};

const DESCRIBE_COMMAND: &str =
    "kafka-share-groups.sh --bootstrap-server \"$BROKER\" --describe --group=\"$GROUP\"";
const SCALING_ADVICE: &str = "Members of a share group can consume the same partition, up to the \
    broker's group.share.partition.max.record.locks records in flight.";

impl DiagnosisContext<'_> {
    pub(super) fn adapt_to_share_group(&self, diagnosis: &mut Diagnosis) {
        if let Some((&start_offset, position)) = self
            .worst
            .share_start_offset
            .as_deref()
            .zip(self.worst.commit)
            && start_offset < position
        {
            diagnosis.evidence.push(format!(
                "The share group's oldest unfinished record is between offsets {start_offset} and \
                 {position}. The age is that of the latter."
            ));
        }
        diagnosis.remedy = match diagnosis.cause {
            LateCause::StuckRecord => format!(
                "Read the logs of the members: they are in the group but finish no record here. They \
                 may hang, or take longer than share.record.lock.duration.ms. List them with \
                 {DESCRIBE_COMMAND} --members."
            ),
            LateCause::TooSlow => {
                format!("{} {SCALING_ADVICE}", self.format_share_scaling_advice())
            }
            LateCause::NoMembers => format!(
                "Start its share consumers, or find out why they exit. {DESCRIBE_COMMAND} shows its \
                 lag. If its owner confirms that it is retired, see \"Share groups\" in the runbook."
            ),
            _ => return,
        };
    }

    fn format_share_scaling_advice(&self) -> String {
        let total =
            (self.subscription.consumers_needed).map(|needed| format!(", for {needed} in all"));
        format!(
            "Add members{}, or handle each record faster.",
            total.unwrap_or_default()
        )
    }
}
