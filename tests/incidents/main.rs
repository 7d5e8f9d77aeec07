//! Replays a recording of the incident benchmark through the engine, and scores the result.
//!
//! `INCIDENTS_RECORDING` selects another recording. `INCIDENTS_TIMELINE` prints each poll of the
//! scenarios whose name contains its value.

mod engine;
mod probes;
mod scaling;
#[path = "../../benches/incidents/shared/mod.rs"]
mod shared;
mod timeline;

use std::env;
use std::path::Path;

use shared::recording::read_recording;
use shared::scores::{PollScore, compute_totals, format_tables};
use shared::table::{Total, format_totals};

const RECORDING: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/incidents/seed-3.jsonl.gz"
);

#[test]
fn recorded_incidents_meet_targets() {
    let path = env::var("INCIDENTS_RECORDING").unwrap_or_else(|_| RECORDING.into());
    let (mut header, frames) = read_recording(Path::new(&path))
        .unwrap_or_else(|error| panic!("cannot read {path}: {error:#}"));
    // The recording has no keys, so the two kinds of skew cannot be distinguished.
    for (_, cause) in header.truths.iter_mut().flat_map(|truth| &mut truth.causes) {
        engine::merge_skew_causes(cause);
    }
    let (samples, histories) = engine::replay_frames(&header, &frames);
    let scores = Vec::from_iter(
        (header.truths.iter().zip(&samples)).map(|(truth, samples)| PollScore { truth, samples }),
    );
    match env::var("INCIDENTS_TIMELINE") {
        Ok(name) => (scores.iter())
            .filter(|score| score.truth.group.contains(&name))
            .for_each(|score| timeline::print_timeline(score, &frames, header.started_at)),
        Err(_) => println!("{}", format_tables(&scores)),
    }
    let mut totals = Vec::from_iter(compute_totals(&scores));
    totals.extend(scaling::compute_totals(&header.truths, &histories));
    println!("{}", format_totals(&totals));
    assert!(
        totals.iter().all(Total::is_target_met),
        "a target is not met"
    );
}
