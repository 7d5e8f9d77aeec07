//! Diagnoses a backlog that the group's members are consuming.

use super::context::DiagnosisContext;
use crate::model::Status;
use crate::model::diagnosis::{Diagnosis, LagTrend, LateCause};
use crate::support::format::{format_count, format_duration, format_number, format_rate};

const BEYOND_PARTITION_COUNT: &str = "Handle each record faster, or add partitions, which moves \
    keys between them and cannot be undone: preview it with kfresh keys --partitions.";

impl DiagnosisContext<'_> {
    pub(super) fn diagnose_burst(&self) -> Diagnosis {
        let backlog = (self.subscription.total_lag).map_or_else(
            || "A backlog".into(),
            |lag| format!("A backlog of {}", format_number(lag)),
        );
        let mut evidence = self.describe_rates();
        let (summary, mut remedy) = match self.subscription.catch_up_seconds.map(format_duration) {
            Some(duration) => (
                format!("{backlog} is draining, and clears in about {duration}."),
                format!("Nothing, if {duration} is soon enough."),
            ),
            None => {
                evidence
                    .push("It takes one whole commit cycle to measure each member's rate.".into());
                (
                    format!(
                        "{backlog} came from a surge or an interruption, and has consumers now."
                    ),
                    format!(
                        "Wait for the next commit. Meanwhile the log of {} shows whether it is handling records.",
                        self.format_owner()
                    ),
                )
            }
        };
        let partition_count = self.subscription.partitions.len();
        if self.group.is_share_group() {
            remedy += " To drain it sooner, add members.";
        } else if let Some(members) = self
            .get_member_count()
            .filter(|&members| members < partition_count)
        {
            let spare_count = format_count(partition_count - members, "more consumer");
            remedy += &format!(" To drain it sooner, add up to {spare_count}.");
        }
        Diagnosis::new(LateCause::Burst, summary, evidence, remedy)
    }

    pub(super) fn diagnose_overload(&self) -> Diagnosis {
        if let Some(diagnosis) = self.diagnose_hot_partition() {
            return diagnosis;
        }
        let partitions = self.subscription.partitions.iter();
        let lagging = partitions.filter(|state| state.status != Status::Ok);
        let scope = self.format_partition_count(lagging.clone().count().max(1));
        let summary = match self
            .throughput
            .filter(|rates| rates.lag_trend == LagTrend::Growing)
        {
            Some(rates) => format!(
                "Records arrive {:.1} times as fast as they are consumed, on {scope}.",
                rates.produce_rate / rates.consume_rate
            ),
            None => {
                format!("It only keeps pace with the producers on {scope}, so the backlog stays.")
            }
        };
        let mut evidence = self.describe_rates();
        let mut remedy = self.format_scaling_advice();
        if let Some(members @ 2..) = self.get_member_count()
            && self.worst.owner.is_some()
            && lagging.clone().all(|state| state.owner == self.worst.owner)
        {
            let (owner, others) = (
                self.format_owner(),
                format_count(members - 1, "other member"),
            );
            evidence.push(format!("Only {owner} is behind, unlike the {others}."));
            remedy = format!(
                "Look at {owner} first: its host, its log, and how many partitions it holds. {remedy}"
            );
        }
        Diagnosis::new(LateCause::TooSlow, summary, evidence, remedy)
    }

    pub(super) fn diagnose_uneven_backlog(&self) -> Diagnosis {
        Diagnosis::new(
            LateCause::TooSlow,
            "Its consumers seem to be working through a backlog, and their rate is not measured yet.".into(),
            vec![
                self.describe_missing_commit(),
                "Its partitions are behind by different times, as when a consumer takes one at a time.".into(),
            ],
            "Observe two commits, which tell whether the backlog grows or drains, and how many \
             consumers it needs. A command without a daemon takes --observe for that."
                .into(),
        )
    }

    pub(super) fn describe_rates(&self) -> Vec<String> {
        let rates = self.subscription.throughput.map(|rates| {
            format!(
                "For the members that are behind, records arrive at {} and are consumed at {}.",
                format_rate(rates.produce_rate),
                format_rate(rates.consume_rate)
            )
        });
        let backlogs = self
            .subscription
            .partitions
            .iter()
            .filter_map(|state| state.backlog.as_ref());
        let queued_count = backlogs.filter(|backlog| backlog.is_queued).count();
        let queue = (queued_count > 0).then(|| {
            format!(
                "Records on {} are queued while their member works through another.",
                self.format_partition_count(queued_count)
            )
        });
        rates.into_iter().chain(queue).collect()
    }

    fn format_scaling_advice(&self) -> String {
        let partition_count = self.subscription.partitions.len();
        let members = self.group.members.unwrap_or_default();
        let assigned = self
            .group
            .subscriptions
            .iter()
            .filter(|subscription| subscription.members > Some(0));
        let group_partition_count: usize = assigned
            .map(|subscription| subscription.partitions.len())
            .sum();
        match (self.subscription.consumers_needed, self.get_member_count()) {
            (Some(needed), _) => format!(
                "Add {}, for {needed} in all. That assumes that each is as fast as the present ones, \
                 and that they do not share a bottleneck.",
                format_count(needed.saturating_sub(members), "consumer")
            ),
            (None, Some(_))
                if (members as usize) < group_partition_count
                    && partition_count < group_partition_count =>
            {
                format!(
                    "Add consumers, up to {group_partition_count}, one for each partition of the group's topics. \
                 The range assignor treats each topic separately, so they need one that does not, \
                 such as CooperativeStickyAssignor."
                )
            }
            (None, Some(members)) if members < partition_count => format!(
                "Add {}, to have one for each of the {partition_count} partitions, though that may \
                 not be enough. {BEYOND_PARTITION_COUNT}",
                format_count(partition_count - members, "consumer")
            ),
            (None, None) if partition_count > 1 => format!(
                "Run more consumers, up to {partition_count}, one for each partition. Past that, \
                 handle each record faster."
            ),
            _ => format!(
                "Every partition has its own consumer, so more will not help. {BEYOND_PARTITION_COUNT}"
            ),
        }
    }

    pub(super) fn get_member_count(&self) -> Option<usize> {
        let members = self.subscription.members.filter(|&members| members > 0);
        members.map(|members| members as usize)
    }
}
