//! Scores the values that kfresh reported at each poll against the ground truth.

use std::collections::BTreeMap;

use super::sample::{Sample, find_recommended_member_count};
use super::table::{Total, format_optional_value, format_table};
use super::truth::Truth;

const MAX_CATCH_UP_ERROR: f64 = 0.2;
/// Catch-up estimates are scored only while the actual remaining time exceeds this many seconds.
const MIN_REMAINING_SECONDS: f64 = 60.0;
/// The `for` duration of KafkaConsumerStale.
const MAX_HEALTHY_LATE_SECONDS: f64 = 60.0;

/// One scenario's ground truth and samples. Each late subscription counts as one late poll.
pub struct PollScore<'a> {
    pub truth: &'a Truth,
    pub samples: &'a [Sample],
}

impl PollScore<'_> {
    fn iter_late_samples(&self) -> impl Iterator<Item = &Sample> {
        self.samples.iter().filter(|sample| sample.late)
    }

    fn is_cause_correct(&self, sample: &Sample) -> bool {
        self.truth.accepts_cause(sample.at, sample.get_cause())
    }

    fn format_incorrect_causes(&self) -> String {
        let mut counts = BTreeMap::<_, usize>::new();
        for sample in self.iter_late_samples() {
            if !self.is_cause_correct(sample) {
                *counts.entry(sample.get_cause()).or_default() += 1;
            }
        }
        let counts = counts.iter().map(|(cause, n)| format!("{n} {cause}"));
        counts.collect::<Vec<_>>().join(", ")
    }

    /// Returns the sorted relative errors of the late polls, with infinity for an absent estimate.
    fn list_catch_up_errors(&self) -> Option<Vec<f64>> {
        let drained_at = self.truth.drained_at?;
        let draining = self.iter_late_samples().filter(|sample| {
            self.truth.get_cause(sample.at) == Some("burst")
                && drained_at - sample.at > MIN_REMAINING_SECONDS
        });
        let mut errors = Vec::from_iter(draining.map(|sample| {
            let estimate = sample.catch_up_seconds.unwrap_or(f64::INFINITY);
            (estimate / (drained_at - sample.at) - 1.0).abs()
        }));
        errors.sort_by(f64::total_cmp);
        (!errors.is_empty()).then_some(errors)
    }

    /// Returns the advised member count, and whether it gives every member spare capacity.
    pub fn check_scaling_advice(&self) -> Option<(Option<u32>, bool)> {
        let scaling = self.truth.scaling.as_ref()?;
        let count = find_recommended_member_count(self.samples, scaling.at);
        let is_sufficient = count.is_some_and(|count| scaling.sufficient_counts.contains(&count));
        Some((count, is_sufficient))
    }

    fn measure_longest_late_seconds(&self) -> f64 {
        let runs = self.samples.chunk_by(|a, b| a.late == b.late);
        runs.filter(|run| run[0].late)
            .map(|run| run[run.len() - 1].at - run[0].at)
            .fold(0.0, f64::max)
    }

    fn count_stuck_polls(&self) -> usize {
        let is_stuck = |sample: &&Sample| {
            ["stalled", "stopped", "blocked", "missing", "unavailable"]
                .contains(&sample.status.as_str())
        };
        self.samples.iter().filter(is_stuck).count()
    }
}

pub fn compute_totals(scores: &[PollScore]) -> Vec<Total> {
    let (healthy, incidents): (Vec<_>, Vec<_>) =
        scores.iter().partition(|score| score.truth.is_healthy);
    let causes = incidents
        .iter()
        .flat_map(|score| (score.iter_late_samples()).map(|sample| score.is_cause_correct(sample)));
    let catch_up = (incidents.iter())
        .filter_map(|score| score.list_catch_up_errors())
        .map(|errors| errors[errors.len() / 2] <= MAX_CATCH_UP_ERROR);
    let advice = incidents
        .iter()
        .filter_map(|score| Some(score.check_scaling_advice()?.1));
    let quiet = healthy.iter().map(|score| {
        score.measure_longest_late_seconds() <= MAX_HEALTHY_LATE_SECONDS
            && score.count_stuck_polls() == 0
    });
    vec![
        Total::from_results("Late polls with the right cause", 95, causes),
        Total::from_results(
            "Backlogs with a median catch-up error within 20%",
            100,
            catch_up,
        ),
        Total::from_results("Overloads with a sufficient advised count", 100, advice),
        Total::from_results(
            "Healthy situations never stuck or late for over 1m",
            100,
            quiet,
        ),
    ]
}

fn format_incidents(scores: &[PollScore]) -> String {
    let incidents = scores.iter().filter(|score| !score.truth.is_healthy);
    let rows = incidents.map(|score| {
        let late = Vec::from_iter(score.iter_late_samples());
        let right = late.iter().filter(|sample| score.is_cause_correct(sample));
        vec![
            score.truth.group.clone(),
            format!("{}m", score.truth.freshness_seconds / 60),
            score.truth.format_causes(),
            format!("{} of {}", right.count(), late.len()),
            score.format_incorrect_causes(),
        ]
    });
    let header = [
        "Incident",
        "Objective",
        "Truth (s)",
        "Late polls right",
        "Wrong causes",
    ];
    format_table(&header, rows)
}

fn format_catch_up_errors(scores: &[PollScore]) -> String {
    let format_error = |error: Option<&f64>| {
        let error = error.filter(|error| error.is_finite());
        format_optional_value(error.map(|error| format!("{:.0}%", 100.0 * error)))
    };
    let rows = scores.iter().filter_map(|score| {
        let errors = score.list_catch_up_errors()?;
        let estimate_count = errors.partition_point(|error| error.is_finite());
        Some(vec![
            score.truth.group.clone(),
            format!("{:.0}", score.truth.drained_at?),
            errors.len().to_string(),
            (errors.len() - estimate_count).to_string(),
            (errors.partition_point(|&error| error <= MAX_CATCH_UP_ERROR)).to_string(),
            format_error(errors.get(errors.len() / 2)),
            format_error(errors[..estimate_count].last()),
        ])
    });
    let header = [
        "Backlog",
        "Drained at (s)",
        "Polls",
        "No estimate",
        "Within 20%",
        "Median error",
        "Worst error",
    ];
    format_table(&header, rows)
}

fn format_advice(scores: &[PollScore]) -> String {
    let rows = scores.iter().filter_map(|score| {
        let (count, is_sufficient) = score.check_scaling_advice()?;
        Some(vec![
            score.truth.group.clone(),
            format_optional_value(score.truth.scaling.as_ref()?.sufficient_counts.first()),
            format_optional_value(count),
            is_sufficient.to_string(),
        ])
    });
    format_table(
        &["Overload", "Minimum members", "Advised", "Sufficient"],
        rows,
    )
}

fn format_healthy_scenarios(scores: &[PollScore]) -> String {
    let healthy = scores.iter().filter(|score| score.truth.is_healthy);
    let rows = healthy.map(|score| {
        vec![
            score.truth.group.clone(),
            format!("{}m", score.truth.freshness_seconds / 60),
            score.iter_late_samples().count().to_string(),
            score.count_stuck_polls().to_string(),
        ]
    });
    format_table(
        &[
            "Healthy situation",
            "Objective",
            "Late polls",
            "Stuck polls",
        ],
        rows,
    )
}

pub fn format_tables(scores: &[PollScore]) -> String {
    [
        format_incidents,
        format_catch_up_errors,
        format_advice,
        format_healthy_scenarios,
    ]
    .map(|format| format(scores))
    .join("\n")
}
