//! Diagnoses a committed offset that a member does not advance.

use super::context::DiagnosisContext;
use crate::model::diagnosis::{Diagnosis, LateCause};

const CAUTION: &str = "Leave the offsets unchanged until you have done the checks under \
    KafkaConsumerStalled in the runbook.";

impl DiagnosisContext<'_> {
    pub(super) fn diagnose_skipped_partition(&self) -> Diagnosis {
        let owner = self.format_owner();
        Diagnosis::new(
            LateCause::StuckRecord,
            self.describe_stuck_partition(),
            vec![
                self.describe_missing_commit(),
                "Meanwhile the same member has kept fetching and committing other partitions."
                    .into(),
            ],
            format!(
                "Either the application has called pause() on this partition for backpressure, or \
                 it keeps retrying a record {} or after it. The log of {owner} shows which: repair \
                 the system that it writes to, or fix the handler. {CAUTION}",
                self.format_position()
            ),
        )
    }

    pub(super) fn diagnose_no_commits(&self) -> Diagnosis {
        let partitions = self.subscription.partitions.iter();
        let stuck_count = partitions.filter(|state| state.status.is_stuck()).count();
        let mut evidence = vec![self.describe_missing_commit()];
        if stuck_count > 0 && self.subscription.partitions.len() > 1 {
            evidence.push(format!(
                "It is stuck on {}.",
                self.format_partition_count(stuck_count)
            ));
        }
        Diagnosis::new(
            LateCause::StuckRecord,
            self.describe_stuck_partition(),
            evidence,
            format!(
                "Read the log of {}, or take a thread dump. Its handler may hang on a record {} or \
                 after it, or wait on a dependency such as a database. A healthy consumer looks the \
                 same during one long batch, since Java's takes one partition at a time and commits \
                 only in poll(), or after pause() for backpressure. If it commits rarely by design, \
                 declare its commitInterval in the policy. {CAUTION}",
                self.format_owner(),
                self.format_position()
            ),
        )
    }

    pub(super) fn diagnose_hang(&self) -> Diagnosis {
        Diagnosis::new(
            LateCause::StuckRecord,
            format!(
                "Partition {} is stuck {}. Its member stopped committing, and later left the group.",
                self.worst.partition,
                self.format_position()
            ),
            self.describe_stall_and_events(),
            format!(
                "A consumer leaves when its handler blocks for max.poll.interval.ms, so the process \
                 is probably still running: take a thread dump before you restart it, since a new \
                 consumer gets the same record. If its log shows steady progress instead, the batch \
                 is too long: lower max.poll.records. {CAUTION}"
            ),
        )
    }

    pub(super) fn diagnose_long_commit_interval(&self) -> Diagnosis {
        Diagnosis::new(
            LateCause::Unknown,
            "The group's next commit is not due yet, so its progress is unknown.".into(),
            vec![
                self.describe_missing_commit(),
                "It has gone that long between commits before.".into(),
            ],
            "If it commits rarely by design, declare its commitInterval in the policy.".into(),
        )
    }

    fn describe_stuck_partition(&self) -> String {
        let owner = self
            .worst
            .owner
            .as_ref()
            .map(|_| format!(", held by {}", self.format_owner()));
        format!(
            "Partition {} is stuck {}{}.",
            self.worst.partition,
            self.format_position(),
            owner.unwrap_or_default()
        )
    }
}
