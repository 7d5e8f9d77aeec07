//! The thread that polls one cluster, drives the engine and publishes its snapshots.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

use super::audit::AuditWorker;
use super::event_log::EventLogger;
use super::fetch_worker;
use super::options::MonitorOptions;
use super::snapshot_store::SnapshotStore;
use super::worker::WorkerMessage;
use crate::analysis::{Driver, FetchJob, Observation, Request};
use crate::kafka::Poller;
use crate::model::Time;
use crate::policy::Watcher;
use crate::support::clock;
use crate::support::heartbeat;

/// Messages arrive in bursts. Messages within this duration are published in one snapshot.
const DEBOUNCE: Duration = Duration::from_millis(100);

pub struct PollWorker {
    interval: Duration,
    key_secret_set: bool,
    poller: Poller,
    driver: Driver,
    policy_watcher: Option<Watcher>,
    audit_worker: AuditWorker,
    fetch_jobs: Sender<FetchJob>,
    event_logger: EventLogger,
    snapshots: Arc<SnapshotStore>,
}

impl PollWorker {
    pub fn new(
        options: MonitorOptions,
        snapshots: Arc<SnapshotStore>,
        sender: Sender<WorkerMessage>,
    ) -> anyhow::Result<Self> {
        let command = options.command;
        let mut worker = Self {
            interval: options.engine.timing.interval,
            key_secret_set: !options.audit.key_hasher.is_random,
            poller: Poller::connect(&options.client, options.engine.scope.clone())?,
            driver: Driver::new(options.engine.clone(), options.policy.clone()),
            policy_watcher: options
                .policy_path
                .as_deref()
                .map(|path| Watcher::new(path, &options.policy)),
            fetch_jobs: fetch_worker::spawn_fetch_worker(&options, sender.clone())?,
            event_logger: EventLogger::new(options.engine.cluster.clone()),
            audit_worker: AuditWorker::new(options, sender),
            snapshots,
        };
        if command.is_one_shot {
            worker.driver.defer_causes();
        }
        if command.skips_unconsumed_topics {
            worker.poller.skip_unconsumed_topics();
        }
        worker.publish_snapshot();
        Ok(worker)
    }

    pub fn run(mut self, receiver: &Receiver<WorkerMessage>) {
        let mut next_poll = clock::now();
        let mut next_publish: Option<Time> = None;
        loop {
            let deadline = next_publish.map_or(next_poll, |at| at.min(next_poll));
            let message =
                heartbeat::run_without_deadline(|| receiver.recv_timeout(deadline - clock::now()));
            self.driver
                .apply(Observation::ClockOffset(clock::measure_offset()));
            match message {
                Ok(WorkerMessage::Stop) => return,
                Ok(WorkerMessage::Observation(observation)) => self.driver.apply(*observation),
                Ok(WorkerMessage::ReloadPolicy) => self.reload_policy(true),
                Err(_) => {
                    if deadline == next_poll {
                        self.reload_policy(false);
                        self.driver
                            .run_poll(|request| execute_request(&mut self.poller, request));
                        // After a poll that exceeds the interval, pause instead of starting the
                        // next poll immediately.
                        next_poll =
                            (next_poll + self.interval).max(clock::now() + self.interval / 4);
                    }
                    next_publish = None;
                    self.publish_snapshot();
                    continue;
                }
            }
            next_publish.get_or_insert_with(|| clock::now() + DEBOUNCE);
        }
    }

    /// Reloads the policy if its files changed, or if `force` is true.
    fn reload_policy(&mut self, force: bool) {
        if let Some(result) = self
            .policy_watcher
            .as_mut()
            .and_then(|watcher| watcher.reload(force))
        {
            let result = result.map(Arc::new).map_err(|error| format!("{error:#}"));
            self.event_logger.log_policy_reload(result.as_ref().err());
            self.driver.apply(Observation::Policy(result));
        }
    }

    fn publish_snapshot(&mut self) {
        let now = clock::now();
        self.driver
            .apply(Observation::ClockOffset(clock::measure_offset()));
        let (snapshot, actions) = self.snapshots.rebuild_snapshot(|| {
            let (mut snapshot, actions) = self.driver.evaluate(now);
            snapshot.key_secret_set = self.key_secret_set;
            (snapshot, actions)
        });
        if let Some(job) = actions.fetch_job {
            _ = self.fetch_jobs.send(job);
        }
        if let Some(targets) = actions.audit_targets {
            self.audit_worker.set_targets(targets);
        }
        self.event_logger.log_findings(&actions.findings, now);
        self.event_logger.log_changes(&snapshot);
    }
}

fn execute_request(poller: &mut Poller, request: Request) -> Observation {
    match request {
        Request::Poll(request) => {
            poller.set_foreign_topics(request.foreign_topics);
            let started = clock::now();
            match poller.poll_cluster(&request.policy) {
                Ok(poll) => Observation::Poll(poll),
                Err(error) => Observation::PollFailed {
                    started,
                    ended: clock::now(),
                    error,
                },
            }
        }
        Request::EpochEndOffsets { poll, queries } => Observation::EpochEndOffsets {
            results: poller.fetch_epoch_end_offsets(&queries),
            poll,
            queries,
        },
        Request::LogStartOffsets {
            mut poll,
            partitions,
        } => {
            poller.fetch_log_starts(&mut poll, &partitions);
            Observation::LogStartOffsets(poll)
        }
        Request::CommittedOffsets { poll, groups } => {
            Observation::CommittedOffsets(poller.refetch_commits(&poll, &groups))
        }
        Request::Transactions(queries) => Observation::Transactions {
            results: poller.fetch_transactions(&queries),
            queries,
        },
        Request::Retention(topics) => Observation::Retention(poller.fetch_retention(&topics)),
    }
}
