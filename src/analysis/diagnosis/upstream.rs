//! The diagnosis of a pipeline stage that is late because of another stage.

use crate::analysis::pipeline::is_failing;
use crate::model::SubscriptionSnapshot;
use crate::model::diagnosis::{Diagnosis, LateCause};
use crate::model::pipeline::{PipelineSet, StageSnapshot};
use crate::support::format::{format_duration, format_stage};

/// Adds the state of its pipeline to `subscription`, which is that of `stage` and is diagnosed.
pub fn diagnose_stage(
    pipelines: &PipelineSet,
    stage: &StageSnapshot,
    subscription: &mut SubscriptionSnapshot,
) {
    let late_stage = pipelines.find_late_stage(stage).filter(|late_stage| {
        late_stage.id != stage.id && stage.blame.is_none() && !is_failing(subscription)
    });
    if let Some(late_stage) = late_stage {
        subscription.diagnosis = Some(diagnose_upstream(stage, late_stage));
        // The stage may exceed its own objective while it drains the backlog of `late_stage`.
        subscription.has_external_cause |= subscription.late;
    } else if let Some(blame) = &stage.blame {
        subscription.late = true;
        let diagnosis = subscription.diagnosis.get_or_insert_with(|| {
            Diagnosis::new(
                LateCause::Unknown,
                "It has recovered, and its backlog is still passing through the pipeline.".into(),
                Vec::new(),
                "Wait for the later stages to drain it. The timeline has the original cause."
                    .into(),
            )
        });
        let delayed = &pipelines.stages[blame.delayed_stage];
        diagnosis.evidence.push(format!(
            "It is the stage to blame for the data of {}, which is {}.",
            format_stage(&delayed.id),
            describe_age(delayed)
        ));
    }
    subscription.late |= stage.exceeds_objective();
}

fn describe_age(stage: &StageSnapshot) -> String {
    let bound = if stage.age.is_measured {
        ""
    } else {
        "at least "
    };
    let objective = stage.objective_seconds.map_or_else(String::new, |seconds| {
        format!(" (endToEndFreshness is {})", format_duration(seconds))
    });
    format!(
        "{bound}{} old{objective}",
        format_duration(stage.age.seconds)
    )
}

fn diagnose_upstream(stage: &StageSnapshot, late_stage: &StageSnapshot) -> Diagnosis {
    let (name, owner) = (format_stage(&late_stage.id), &late_stage.routing.owner);
    let has_recovered = !late_stage.is_subscription_late;
    let (tense, remedy) = match has_recovered {
        true => (
            "was",
            "That stage has recovered. Wait for its backlog to pass through the pipeline.".into(),
        ),
        false => (
            "is",
            format!(
                "Nothing in this group needs to change. The owner of that stage is {owner}; kfresh explain gives its cause."
            ),
        ),
    };
    Diagnosis::new(
        LateCause::Upstream,
        format!("An earlier stage {tense} late: {name}."),
        vec![
            format!(
                "Counted from the pipeline's first topic, its data is {}.",
                describe_age(stage)
            ),
            format!(
                "That stage accounts for {} and its status is {}. This stage accounts for {}.",
                format_duration(stage.age.bottleneck_seconds),
                late_stage.status,
                format_duration(stage.age.stage_seconds)
            ),
        ],
        remedy,
    )
}
