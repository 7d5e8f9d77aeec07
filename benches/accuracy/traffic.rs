//! Traffic patterns, trailing consumers, and the true history of writes and commits. Times are in
//! poll intervals unless stated otherwise.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::harness::monitor::GroupPartition;
use crate::harness::producer::{Producer, Record};
use crate::harness::scenario::{Group, Scenario, Topic};
use crate::harness::time::{BackgroundTask, millis, now, to_timestamp};

/// The commit delay of each consumer. The first often reaches zero lag.
const COMMIT_DELAYS: [f64; 2] = [1.5, 30.0];
/// When the stalled topic's consumers stop committing.
const STALL_TIME: f64 = 35.0;
const MIRROR_DELAY_SECONDS: f64 = 3.0 * 3600.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TrafficPattern {
    Steady,
    Batch,
    Sparse,
    Ramping,
    Transactional,
    Mirrored,
    Stalled,
}

impl TrafficPattern {
    pub const ALL: [Self; 7] = [
        Self::Steady,
        Self::Batch,
        Self::Sparse,
        Self::Ramping,
        Self::Transactional,
        Self::Mirrored,
        Self::Stalled,
    ];

    /// Returns the record count of the write at time `at`, and the delay until the next write.
    fn plan_write(self, at: f64, rng: &mut fastrand::Rng) -> (usize, f64) {
        match self {
            Self::Steady | Self::Mirrored | Self::Stalled => (4, 0.1),
            Self::Batch => (1000, 18.0 + 4.0 * rng.f64()),
            Self::Sparse => (1, 1.0 + 14.0 * rng.f64()),
            Self::Ramping => ((at / 15.0).exp() as usize, 0.2),
            Self::Transactional => (rng.usize(1..20), 0.5 + 6.0 * rng.f64()),
        }
    }
}

#[derive(Default)]
struct History {
    /// The deliverable offsets of each write, and when they arrived, in seconds.
    writes: Vec<(Range<i64>, f64)>,
    /// For each consumer, its commits and when it made them, in seconds.
    commits: [Vec<(i64, f64)>; 2],
}

/// One partition with one traffic pattern, and its consumers.
#[derive(Clone)]
pub struct Stream {
    pub pattern: TrafficPattern,
    /// The poll interval in seconds.
    interval: f64,
    topic: Topic,
    groups: [Group; 2],
    history: Arc<Mutex<History>>,
}

impl Stream {
    pub fn new(scenario: &Scenario, pattern: TrafficPattern, interval: f64) -> Self {
        let topic = scenario.create_topic(&format!("{pattern:?}"), 1);
        let groups = COMMIT_DELAYS
            .map(|commit_delay| scenario.register_group(&format!("{pattern:?}-{commit_delay}")));
        groups.iter().for_each(|group| group.commit(&topic, 0, 0));
        let history = History {
            writes: Vec::new(),
            commits: [vec![(0, 0.0)], vec![(0, 0.0)]],
        };
        Self {
            pattern,
            interval,
            topic,
            groups,
            history: Arc::new(Mutex::new(history)),
        }
    }

    /// Produces and commits, with time measured from `started_at`, until the task is dropped.
    pub fn start_traffic(
        &self,
        scenario: &Scenario,
        started_at: f64,
        mut rng: fastrand::Rng,
    ) -> BackgroundTask {
        let producer = match self.pattern {
            TrafficPattern::Transactional => scenario.create_transactional_producer(&[]),
            _ => scenario.create_producer(&[]),
        };
        let stream = self.clone();
        let mut due = 0.0;
        BackgroundTask::spawn_periodic(millis(100), move || {
            let at = (now() - started_at) / stream.interval;
            if at >= due {
                let (count, gap) = stream.pattern.plan_write(at, &mut rng);
                stream.write_records(&producer, count, rng.u8(..3) == 0);
                due += gap;
            }
            if stream.pattern != TrafficPattern::Stalled || at < STALL_TIME {
                stream.commit_offsets();
            }
        })
    }

    fn write_records(&self, producer: &Producer, count: usize, abort: bool) {
        let first = self.topic.fetch_end_offset(0);
        let offsets = first..first + count as i64;
        let transactional = self.pattern == TrafficPattern::Transactional;
        if transactional {
            producer.begin_transaction();
        }
        let delay = if self.pattern == TrafficPattern::Mirrored {
            MIRROR_DELAY_SECONDS
        } else {
            0.0
        };
        let record = Record::keyed("key").timestamp(to_timestamp(now() - delay));
        producer.send(&self.topic, vec![record; count]);
        if !(transactional && abort) {
            self.history
                .lock()
                .unwrap()
                .writes
                .push((offsets.clone(), now()));
        }
        if transactional {
            if abort {
                producer.abort_transaction()
            } else {
                producer.commit_transaction()
            }
            self.topic.wait_for_end_offset(0, offsets.end + 1);
        }
    }

    /// Commits the offset after the last processed record, as Java does: often a control record.
    fn commit_offsets(&self) {
        for (n, commit_delay) in COMMIT_DELAYS.into_iter().enumerate() {
            let history = self.history.lock().unwrap();
            let processed = history
                .writes
                .iter()
                .rfind(|(_, at)| now() - at >= commit_delay * self.interval);
            let Some(offset) = processed.map(|(offsets, _)| offsets.end) else {
                continue;
            };
            if history.commits[n]
                .last()
                .is_some_and(|&(last, _)| last < offset)
            {
                drop(history);
                self.groups[n].commit(&self.topic, 0, offset);
                self.history.lock().unwrap().commits[n].push((offset, now()));
            }
        }
    }

    /// Returns each consumer's true ages in seconds: one per committed offset that a poll within
    /// `poll_period` could have fetched.
    pub fn compute_true_ages(
        &self,
        poll_period: Range<f64>,
    ) -> impl Iterator<Item = (GroupPartition, Vec<f64>)> {
        let history = self.history.lock().unwrap();
        let true_ages = history.commits.each_ref().map(|commits| {
            let first = commits
                .iter()
                .rposition(|&(_, at)| at <= poll_period.start)
                .unwrap_or(0);
            let active_commits = commits[first..]
                .iter()
                .take_while(|&&(_, at)| at <= poll_period.end);
            let age = |&(commit, _): &(i64, f64)| {
                let next = history
                    .writes
                    .iter()
                    .find(|(offsets, _)| offsets.end > commit);
                next.map_or(0.0, |(_, arrived)| (poll_period.end - arrived).max(0.0))
            };
            active_commits.map(age).collect()
        });
        let group_partitions = self
            .groups
            .iter()
            .map(|group| (group.name.clone(), self.topic.name.clone(), 0));
        group_partitions.zip(true_ages)
    }
}
