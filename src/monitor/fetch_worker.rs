//! The thread that fetches probes and key samples, so that a poll never waits for records.

use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use super::options::MonitorOptions;
use super::probe_runner::run_probes;
use super::sampler;
use super::worker::{WorkerMessage, send_observation, spawn_worker};
use crate::analysis::{FetchJob, Observation};
use crate::kafka::{Admin, Fetcher};
use crate::model::{ProbeOutcome, Reason};
use crate::support::clock;

/// The time limit for each broker's probes in a job, and again for its samples.
const PHASE_TIME_LIMIT: Duration = Duration::from_secs(7);

/// Connects both clients to every broker, concurrently.
pub(super) fn open_connections(admin: &mut Admin, fetcher: &mut Fetcher) {
    std::thread::scope(|scope| {
        scope.spawn(move || admin.open_connections());
        fetcher.open_connections();
    });
}

/// Starts the thread, which runs until the returned sender is dropped.
pub fn spawn_fetch_worker(
    options: &MonitorOptions,
    sender: Sender<WorkerMessage>,
) -> anyhow::Result<Sender<FetchJob>> {
    let (job_sender, jobs) = mpsc::channel();
    let (mut fetcher, hasher) = (options.create_fetcher()?, options.audit.key_hasher.clone());
    let (mut admin, interval) = (
        Admin::connect(&options.client)?,
        options.engine.timing.interval,
    );
    let (command, reads_records) = (options.command, options.engine.read_records.allows(true));
    spawn_worker("fetch", move || {
        if command.is_one_shot && reads_records {
            open_connections(&mut admin, &mut fetcher);
        }
        for FetchJob {
            probes,
            mut samples,
        } in jobs
        {
            samples.retain(|_| !command.skips_key_samples);
            fetcher.start_phase(PHASE_TIME_LIMIT);
            let ranges = samples.iter().flat_map(|sample| &sample.ranges);
            fetcher.reserve_sample_budget(ranges.map(|range| &range.from));
            let mut has_deferred_probes = false;
            run_probes((&mut fetcher, &admin), &probes, interval, |results| {
                let (probes, outcomes): (_, Vec<_>) = results.into_iter().unzip();
                has_deferred_probes |= outcomes.contains(&ProbeOutcome::Failed(Reason::OverBudget));
                let at = clock::now();
                send_observation(
                    &sender,
                    Observation::Probes {
                        probes,
                        outcomes,
                        at,
                    },
                );
            });
            drop(probes);

            fetcher.start_phase(PHASE_TIME_LIMIT);
            if has_deferred_probes {
                fetcher.limit_samples_to_reserve();
            }
            let samples = sampler::collect_samples(&mut fetcher, samples, &hasher);
            send_observation(
                &sender,
                Observation::KeySamples {
                    samples,
                    at: clock::now(),
                },
            );
        }
    })?;
    Ok(job_sender)
}
