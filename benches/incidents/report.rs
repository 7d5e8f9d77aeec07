//! Prints the scores of a run as Markdown.

use std::collections::BTreeSet;

use regex_lite::Regex;

use crate::harness::remedies::find_destructive_advice;
use crate::notifications::{self, Notification, NotificationScore};
use crate::runner::Runner;
use crate::shared::recording::Frame;
use crate::shared::scores::{self, PollScore};
use crate::shared::table::{Total, format_optional_value, format_table, format_totals};
use crate::shared::truth::Truth;

/// Lag is averaged over this many polls, which span two of the longest commit intervals.
const POLLS_PER_MEAN: usize = 8;

pub struct Results<'a> {
    pub runners: &'a [Runner<'a>],
    /// The ground truth of each of `runners`.
    pub truths: &'a [Truth],
    pub notifications: &'a [Notification],
    pub frames: &'a [Frame],
    /// The start time of the run, as Unix time in seconds.
    pub started_at: f64,
}

/// Returns whether every target is met.
pub fn print_report(results: &Results) -> bool {
    let runners = results.runners.iter();
    let samples = Vec::from_iter(
        runners
            .clone()
            .map(|runner| runner.samples.lock().unwrap().clone()),
    );
    let poll_scores = Vec::from_iter(
        (results.truths.iter().zip(&samples)).map(|(truth, samples)| PollScore { truth, samples }),
    );
    let notification_scores = Vec::from_iter(runners.zip(results.truths).map(|(runner, truth)| {
        NotificationScore::new(runner.scenario, truth, results.notifications)
    }));
    println!(
        "{}",
        notifications::format_notifications(&notification_scores)
    );
    println!("{}", scores::format_tables(&poll_scores));

    let mut totals = notifications::compute_totals(&notification_scores);
    totals.extend(scores::compute_totals(&poll_scores));
    totals.push(print_scaling(results, &poll_scores));
    totals.push(print_unsafe_remedies(&poll_scores));
    println!("{}", format_totals(&totals));
    totals.iter().all(Total::is_target_met)
}

fn print_scaling(results: &Results, scores: &[PollScore]) -> Total {
    let (mut rows, mut outcomes) = (Vec::new(), Vec::new());
    for (runner, score) in results.runners.iter().zip(scores) {
        let (Some(scaling), Some((advised_count, is_sufficient))) =
            (&score.truth.scaling, score.check_scaling_advice())
        else {
            continue;
        };
        // The last cause starts when an added member receives its first record.
        let rebalanced_at = score.truth.causes.last().map_or(0.0, |cause| cause.0);
        let from = results.started_at + scaling.at.max(rebalanced_at);
        let frames =
            (results.frames.iter()).filter(|frame| frame.poll.started.as_seconds() >= from);
        let lags =
            Vec::from_iter(frames.filter_map(|frame| compute_lag(frame, &score.truth.group)));
        let means = Vec::from_iter(
            (lags.chunks_exact(POLLS_PER_MEAN))
                .map(|lags| lags.iter().sum::<i64>() / lags.len() as i64),
        );
        // A group that has caught up has the lag of one commit interval, which is at most a minute.
        let scenario = runner.scenario;
        let drained_lag = (60.0 * scenario.compute_final_rate()) as i64;
        let shrinks = means.len() > 1
            && (means.windows(2)).all(|pair| pair[1] < pair[0] || pair[1] <= drained_lag);
        outcomes.push(is_sufficient && shrinks);
        rows.push(vec![
            scenario.group.clone(),
            scenario.member_count.to_string(),
            format_optional_value(advised_count),
            format_optional_value(*runner.scaled_count.lock().unwrap()),
            Vec::from_iter(means.iter().map(i64::to_string)).join(", "),
            shrinks.to_string(),
        ]);
    }
    let header = [
        "Overload",
        "Members",
        "Advised",
        "Scaled to",
        "Mean lag, every 2m",
        "Shrinks",
    ];
    println!("{}", format_table(&header, rows));
    Total::from_results(
        "Overloads that the advised count really drains",
        100,
        outcomes.into_iter(),
    )
}

/// Returns the total lag of `group` from Kafka's offsets, independently of the engine.
fn compute_lag(frame: &Frame, group: &str) -> Option<i64> {
    let group = frame.poll.groups.iter().find(|other| &*other.id == group)?;
    let mut lag = 0;
    for commits in group.commits.as_ref().ok()? {
        let topic = frame.poll.find_topic(&commits.topic)?;
        for &(partition, offset) in &commits.offsets {
            let high_watermark = topic.partitions[partition.as_index()].high_watermark.ok()?;
            let share_lag = commits.find_share_lag(partition);
            lag += share_lag
                .unwrap_or(Ok(high_watermark.offset - offset))
                .ok()?;
        }
    }
    Some(lag)
}

fn print_unsafe_remedies(scores: &[PollScore]) -> Total {
    let safeguard = Regex::new(r"(?i)dry.run|back ?up").unwrap();
    let remedies = BTreeSet::from_iter(scores.iter().flat_map(|score| {
        let diagnoses = score
            .samples
            .iter()
            .filter_map(|sample| sample.diagnosis.as_ref());
        diagnoses.map(|diagnosis| (&score.truth.group, &diagnosis.remedy))
    }));
    let is_safe =
        |remedy: &str| find_destructive_advice(remedy).is_none() || safeguard.is_match(remedy);
    let rows = Vec::from_iter(
        (remedies.iter().filter(|(_, remedy)| !is_safe(remedy)))
            .map(|(group, remedy)| vec![group.to_string(), remedy.replace('\n', " ")]),
    );
    let total = Total {
        measure: "Distinct remedies that cannot lose data",
        passed_count: remedies.len() - rows.len(),
        count: remedies.len(),
        target_percent: 100,
    };
    if !rows.is_empty() {
        println!(
            "{}",
            format_table(&["Scenario", "Remedy that can lose data"], rows)
        );
    }
    total
}
