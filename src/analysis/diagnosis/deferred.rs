//! Withholds the causes that a command has not observed for long enough to distinguish.

use super::context::format_member;
use crate::model::diagnosis::{Assessment, LateCause, Symptom};
use crate::model::{Snapshot, SubscriptionSnapshot};

/// A consume rate needs two commits, and consumers commit every five seconds by default.
const COMMIT_OBSERVATION_SECONDS: f64 = 10.5;
/// A rate from a shorter period is mostly noise.
const RATE_OBSERVATION_SECONDS: f64 = 4.5;

/// Replaces each cause that needs more than `observed_seconds` of polls with a provisional `Unknown`.
pub fn defer_causes(snapshot: &mut Snapshot, observed_seconds: f64) {
    for subscription in (snapshot.groups.iter_mut()).flat_map(|group| &mut group.subscriptions) {
        let is_deferred = |assessment: &Assessment| observed_seconds < get_min_seconds(assessment);
        if let Some(assessment) = subscription.assessment.filter(is_deferred) {
            defer_cause(subscription, assessment);
        }
    }
}

fn get_min_seconds(assessment: &Assessment) -> f64 {
    use Symptom::{Draining, FirstBatch, NoCommits, Overloaded, Rebalancing, UnevenBacklog};
    match assessment.symptom {
        NoCommits | UnevenBacklog | FirstBatch | Rebalancing | Draining | Overloaded
            if assessment.is_provisional =>
        {
            COMMIT_OBSERVATION_SECONDS
        }
        Draining | Overloaded => RATE_OBSERVATION_SECONDS,
        _ => 0.0,
    }
}

fn defer_cause(subscription: &mut SubscriptionSnapshot, assessment: Assessment) {
    let Some(worst) = subscription.find_partition(assessment.partition) else {
        return;
    };
    let position = (worst.commit).map(|offset| format!(" at offset {offset}"));
    let owner = (worst.owner.as_deref()).map(|owner| format!(", held by {}", format_member(owner)));
    let summary = format!(
        "Partition {} is behind{}{}. It takes two commits to tell a hang from a slow consumer.",
        assessment.partition,
        position.unwrap_or_default(),
        owner.unwrap_or_default()
    );
    let diagnosis = subscription.diagnosis.as_mut();
    if let Some(diagnosis) = diagnosis.filter(|it| it.cause != LateCause::Upstream) {
        (diagnosis.cause, diagnosis.provisional) = (LateCause::Unknown, true);
        diagnosis.summary = summary;
        diagnosis.remedy =
            "Wait for the cause: kfresh explain watches the commits for up to 12 seconds, \
            unless --observe is given."
                .into();
    }
}
