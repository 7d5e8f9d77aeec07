//! The thread that consumes audited topics, so that a busy topic never delays a poll.

use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::time::Duration;

use super::consumer::{AuditConsumer, POLL_TIMEOUT};
use super::lookup::{LookupChannels, spawn_lookup_worker};
use crate::analysis::Observation;
use crate::analysis::audit::{AuditTarget, AuditedTopics, TopicAuditState};
use crate::monitor::options::MonitorOptions;
use crate::monitor::worker::{WorkerMessage, send_observation, spawn_worker};
use crate::support::clock;

const MAX_REPORT_DELAY: Duration = Duration::from_secs(2);

/// Limits are enforced and partitions reassigned after this many events, or after `POLL_TIMEOUT`.
const MAINTENANCE_EVENT_COUNT: usize = 1024;

/// The handle to the thread, which runs only while there are targets. Dropping it stops the thread.
pub struct AuditWorker {
    options: MonitorOptions,
    sender: Sender<WorkerMessage>,
    target_sender: Option<Sender<Vec<AuditTarget>>>,
}

impl AuditWorker {
    pub fn new(options: MonitorOptions, sender: Sender<WorkerMessage>) -> Self {
        Self {
            options,
            sender,
            target_sender: None,
        }
    }

    /// Replaces the set of audited topics without blocking. The thread responds with reports.
    pub fn set_targets(&mut self, targets: Vec<AuditTarget>) {
        if targets.is_empty() {
            self.target_sender = None;
            return;
        }
        let target_sender = self.target_sender.get_or_insert_with(|| {
            let (target_sender, receiver) = mpsc::channel();
            let (options, sender) = (self.options.clone(), self.sender.clone());
            let result = spawn_lookup_worker(&options.client).and_then(|lookup_channels| {
                spawn_worker("audit", move || {
                    AuditLoop::new(options, sender, lookup_channels).run(&receiver)
                })
            });
            if let Err(error) = result {
                tracing::error!(%error, "cannot start the ordering audit");
            }
            target_sender
        });
        if target_sender.send(targets).is_err() {
            self.target_sender = None;
        }
    }
}

#[derive(PartialEq)]
enum LookupState {
    Idle,
    InProgress,
    /// The latest lookup had an error, so the next one waits for a poll.
    Failed,
}

struct AuditLoop {
    options: MonitorOptions,
    sender: Sender<WorkerMessage>,
    audited: AuditedTopics,
    consumer: AuditConsumer,
    lookup_channels: LookupChannels,
    lookup_state: LookupState,
    last_error: Option<String>,
}

impl AuditLoop {
    fn new(
        options: MonitorOptions,
        sender: Sender<WorkerMessage>,
        lookup_channels: LookupChannels,
    ) -> Self {
        let schemas = options.create_schema_cache(None);
        Self {
            audited: AuditedTopics::new(options.audit.clone(), schemas, clock::now()),
            consumer: AuditConsumer::new(options.client.clone()),
            options,
            sender,
            lookup_channels,
            lookup_state: LookupState::Idle,
            last_error: None,
        }
    }

    fn run(mut self, receiver: &Receiver<Vec<AuditTarget>>) {
        // `report_delay` is the time allowed for the consumer to reach the high watermarks of the
        // latest poll.
        let report_delay = (self.options.engine.timing.interval / 2).min(MAX_REPORT_DELAY);
        let mut report_deadline = None;
        let (mut event_count, mut maintained_at) = (0, clock::now());
        loop {
            let message = match self.consumer.is_connected() {
                true => receiver.try_recv(),
                false => receiver.recv().map_err(|_| TryRecvError::Disconnected),
            };
            match message {
                Ok(targets) => {
                    self.apply_targets(&receiver.try_iter().last().unwrap_or(targets));
                    report_deadline.get_or_insert(clock::now() + report_delay);
                }
                Err(TryRecvError::Empty) => {}
                Err(TryRecvError::Disconnected) => return,
            }
            let now = clock::now();
            if event_count >= MAINTENANCE_EVENT_COUNT || now - maintained_at >= POLL_TIMEOUT {
                if event_count > 0 {
                    self.audited.enforce_limits(now);
                }
                self.receive_lookups();
                self.audited
                    .topics
                    .iter_mut()
                    .for_each(TopicAuditState::retry_held_records);
                if self.consumer.needs_assignment(&self.audited.topics) {
                    self.assign_topics();
                }
                (event_count, maintained_at) = (0, now);
            }
            let is_due = |deadline: &mut _| {
                !self.consumer.is_connected() || self.audited.is_caught_up() || now >= *deadline
            };
            if report_deadline.take_if(is_due).is_some() {
                self.send_reports();
            }
            event_count += (self.consumer)
                .consume_batch(&mut self.audited.topics, |_, event| event)
                .event_count;
        }
    }

    fn apply_targets(&mut self, targets: &[AuditTarget]) {
        self.audited.apply_targets(targets, clock::now());
        if self.lookup_state == LookupState::Failed {
            self.lookup_state = LookupState::Idle;
        }
        self.assign_topics();
    }

    fn assign_topics(&mut self) {
        if let Err(error) = self.consumer.assign_topics(&mut self.audited.topics) {
            self.log_error(&error);
        }
        self.send_lookups();
    }

    fn send_lookups(&mut self) {
        if self.lookup_state != LookupState::Idle {
            return;
        }
        let lookups = self
            .audited
            .topics
            .iter()
            .filter_map(TopicAuditState::plan_lookup);
        let lookups: Vec<_> = lookups.collect();
        if !lookups.is_empty() && self.lookup_channels.0.send(lookups).is_ok() {
            self.lookup_state = LookupState::InProgress;
        }
    }

    fn receive_lookups(&mut self) {
        let Ok((lookups, result)) = self.lookup_channels.1.try_recv() else {
            return;
        };
        match result {
            Ok(()) => self.last_error = None,
            Err(error) => self.log_error(&error),
        }
        self.audited.apply_lookups(&lookups);
        let mut partitions = lookups.iter().flat_map(|lookup| &lookup.partitions);
        self.lookup_state = match partitions.all(|partition| partition.result.is_ok()) {
            true => LookupState::Idle,
            false => LookupState::Failed,
        };
        self.send_lookups();
    }

    /// Omits an error that repeats the previous one.
    fn log_error(&mut self, error: &anyhow::Error) {
        let problem = format!("{error:#}");
        if self.last_error.as_ref() != Some(&problem) {
            tracing::warn!(
                cluster = &*self.options.client.cluster,
                problem,
                "the ordering audit cannot read"
            );
            self.last_error = Some(problem);
        }
    }

    fn send_reports(&mut self) {
        if let Some(error) = self.consumer.take_connection_error()
            && !self.audited.is_caught_up()
        {
            self.log_error(&anyhow::Error::msg(error));
        }
        for finding in self.audited.take_retry_findings() {
            send_observation(&self.sender, Observation::Finding(finding));
        }
        let at = clock::now();
        for report in self
            .audited
            .take_reports(self.options.engine.timing.window, at)
        {
            send_observation(
                &self.sender,
                Observation::Audit {
                    report: report.into(),
                    at,
                },
            );
        }
    }
}
