//! Fetches probes and checks their timestamps against log order, reporting results as they arrive.

use std::time::Duration;

use crate::analysis::{TimestampCorrector, TimestampLookup};
use crate::kafka::{Admin, Fetcher, find_offsets_by_timestamp, prober};
use crate::model::{LogPosition, Offset, Probe, ProbeOutcome, Reason, Timestamp};
use crate::support::clock;

impl TimestampLookup for &Admin {
    fn find_offsets(
        &mut self,
        queries: &[(&LogPosition, Timestamp)],
    ) -> Vec<Result<Option<Offset>, Reason>> {
        find_offsets_by_timestamp(self, queries)
    }
}

/// Passes each of `probes` to `on_results` once, with its outcome. Only those whose correction
/// needs another fetch wait for all brokers.
pub fn run_probes(
    (fetcher, mut admin): (&mut Fetcher, &Admin),
    probes: &[Probe],
    poll_interval: Duration,
    mut on_results: impl FnMut(Vec<(Probe, ProbeOutcome)>),
) {
    // Inactive groups get only the budget that remains after the others' corrections.
    for probes in probes.chunk_by(|a, b| a.is_inactive == b.is_inactive) {
        let mut corrector = TimestampCorrector::new(poll_interval);
        prober::execute_probes(fetcher, probes, poll_interval, |mut finished| {
            finished.sort_unstable_by_key(|&(index, _)| index);
            let outcomes =
                (finished.into_iter()).map(|(index, outcome)| (probes[index].clone(), outcome));
            on_results(corrector.check_outcomes(&mut admin, outcomes, clock::read_wall_clock()));
        });
        let probes = corrector.plan_outlier_probes();
        if probes.is_empty() {
            continue;
        }
        let mut outcomes = Vec::new();
        // Without an overdraft, a job that exhausts the budget would complete no correction.
        fetcher.run_with_overdraft(|fetcher| {
            prober::execute_probes(fetcher, &probes, poll_interval, |finished| {
                outcomes.extend(finished)
            })
        });
        outcomes.sort_unstable_by_key(|&(index, _)| index);
        let outcomes = outcomes.into_iter().map(|(_, outcome)| outcome).collect();
        on_results(corrector.finish_searches(&mut admin, outcomes, clock::read_wall_clock()));
    }
}
