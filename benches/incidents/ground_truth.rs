//! Derives a scenario's ground truth from its steps and from the events that its members logged.

use crate::clients::Event;
use crate::runner::{MAX_MEMBERS, Runner};
use crate::scenario::{Recipient, Step, Trigger};
use crate::shared::truth::{Scaling, Truth};

/// A backlog counts as drained after this many seconds without a `backlog` event.
const DRAINED_GAP_SECONDS: f64 = 15.0;
/// A utilization above this does not drain a backlog steadily under Poisson arrivals.
const MAX_DRAINING_UTILIZATION: f64 = 0.97;

/// Returns the ground truth after `elapsed` seconds, and how the scenario deviated from its
/// description.
pub fn derive_ground_truth(
    runner: &Runner,
    events: &[Event],
    started_at: f64,
    elapsed: f64,
) -> (Truth, Vec<String>) {
    let scenario = runner.scenario;
    let list_times = |name: &str, after: f64| {
        let matching =
            (events.iter()).filter(|event| event.group == scenario.group && event.name == name);
        let times = matching.map(|event| event.unix_seconds - started_at);
        Vec::from_iter(times.filter(|&time| time >= after))
    };
    let is_sufficient =
        |&count: &u32| scenario.compute_utilization(count) < MAX_DRAINING_UTILIZATION;
    let scaled_count = *runner.scaled_count.lock().unwrap();
    let mut deviations = Vec::new();

    let mut causes = Vec::new();
    for &(trigger, cause) in &scenario.causes {
        match trigger {
            _ if cause == "burst" && scaled_count.is_some_and(|count| !is_sufficient(&count)) => {}
            Trigger::At(time) => causes.push((time, cause.to_owned())),
            Trigger::Event(name, after) => match list_times(name, after).first() {
                Some(&time) => causes.push((time, cause.to_owned())),
                None => deviations.push(format!("no {name} event after {after:.0} s")),
            },
        }
    }

    let mut drained_at = None;
    if scenario.scores_catch_up {
        let mut times = list_times("backlog", causes.last().map_or(0.0, |cause| cause.0));
        times.push(elapsed);
        let gap = (times.windows(2)).find(|pair| pair[1] - pair[0] > DRAINED_GAP_SECONDS);
        drained_at = gap.map(|pair| pair[0]);
        if drained_at.is_none() {
            deviations.push("the backlog did not drain".into());
        }
    }

    for (fault, name, min_count) in [("hang", "hang", 1), ("poison", "crash", 3)] {
        if let Some(time) = scenario.find_step_time(Step::InjectFault(fault))
            && list_times(name, time).len() < min_count
        {
            deviations.push(format!("fewer than {min_count} {name} events"));
        }
    }
    if let Some(time) = list_times("failure", f64::MIN).first() {
        deviations.push(format!("a member failed at {time:.0} s"));
    }

    let truth = Truth {
        group: scenario.group.clone(),
        freshness_seconds: scenario.freshness_seconds,
        is_healthy: scenario.recipient == Recipient::Nobody,
        causes,
        drained_at,
        scaling: (scenario.find_step_time(Step::AddAdvisedMembers)).map(|at| Scaling {
            at,
            sufficient_counts: (1..=MAX_MEMBERS).filter(is_sufficient).collect(),
        }),
    };
    (truth, deviations)
}
