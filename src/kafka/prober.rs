//! Fetches the first deliverable record at or after a committed offset.

use std::cell::RefCell;
use std::time::Duration;

use super::fetcher::{FetchOutcome, Fetcher, ReadRequest};
use super::records::RecordDetail;
use crate::model::{FetchPurpose, Probe, ProbeOutcome};

/// Passes the index of each of `probes` to `on_outcomes` once, with its outcome.
pub fn execute_probes(
    fetcher: &mut Fetcher,
    probes: &[Probe],
    poll_interval: Duration,
    mut on_outcomes: impl FnMut(Vec<(usize, ProbeOutcome)>),
) {
    let requests = Vec::from_iter(probes.iter().map(|probe| ReadRequest {
        position: &probe.from,
        max_records: probe.get_max_records(),
        expected_records: probe.get_expected_records(),
        needs_successors: probe.checks_order,
        high_watermark: Some(probe.high_watermark),
    }));
    let builders = probes.iter().map(|it| it.create_run_builder(poll_interval));
    let builders = RefCell::new(Vec::from_iter(builders));
    let convert_outcome = |(index, outcome): (usize, FetchOutcome)| {
        let runs = builders.borrow_mut()[index].take_runs();
        let outcome = match outcome {
            FetchOutcome::Records => ProbeOutcome::Records(runs),
            FetchOutcome::UncommittedRecord => {
                ProbeOutcome::Blocked(runs[0].first, runs[0].get_first_timestamp())
            }
            FetchOutcome::Eof(offset) => ProbeOutcome::Drained(offset),
            FetchOutcome::Failed(reason) => ProbeOutcome::Failed(reason),
        };
        (index, outcome)
    };
    fetcher.execute_reads(
        (FetchPurpose::Probe, RecordDetail::Timestamps),
        &requests,
        |index, record, _| builders.borrow_mut()[index].add_record(record.offset, record.timestamp),
        |outcomes| on_outcomes(outcomes.into_iter().map(convert_outcome).collect()),
    );
}
