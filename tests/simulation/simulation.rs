//! A simulated broker with one topic and one group, backed by arrays that give the true age.

use std::sync::Arc;
use std::time::Duration;

use kfresh::analysis::{
    Driver, EngineOptions, FetchJob, Observation, PollTiming, Request, TimestampCorrector,
    TimestampLookup,
};
use kfresh::model::*;
use kfresh::policy::Policy;

pub const SECOND: i64 = 1_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const INTERVAL: i64 = 15 * SECOND;

/// The broker's response latency, in milliseconds.
const LATENCY: i64 = 20;

#[derive(Debug, Clone, Copy)]
pub struct Entry {
    pub arrival: i64,
    pub timestamp: Option<i64>,
    /// False for a control record or an aborted record.
    pub deliverable: bool,
}

#[derive(Default)]
pub struct Log {
    /// The number of records in a fetch response, if it is not the default.
    pub response_records: Option<usize>,
    pub entries: Vec<Entry>,
    pub start: i64,
    pub commit: Option<i64>,
    /// The first offset of an open transaction.
    pub open_transaction_offset: Option<i64>,
    pub leaderless: bool,
    /// The number of out-of-sync replicas, out of 3, with `min.insync.replicas=2`.
    pub out_of_sync_replica_count: u16,
    /// The start offset of a share group. `commit` is then the start offset plus the finished
    /// records after it.
    pub share_start_offset: i64,
    /// The error that is returned instead of a share group's lag.
    pub share_error: Option<Reason>,
    /// The end offset of each past leader epoch. The current epoch is their count.
    pub epoch_end_offsets: Vec<i64>,
    /// The error that is returned instead of an epoch's end offset.
    pub epoch_error: Option<Reason>,
}

impl Log {
    pub fn get_end_offset(&self) -> i64 {
        self.entries.len() as i64
    }

    /// Elects a leader that has only the offsets below `end`.
    pub fn elect_leader(&mut self, end: i64) {
        self.entries.truncate(end as usize);
        self.epoch_end_offsets.push(end);
        (self.epoch_end_offsets.iter_mut()).for_each(|earlier| *earlier = end.min(*earlier));
    }

    /// Computes the true age at `commit`, in seconds, by scanning the log.
    pub fn compute_age(&self, commit: i64, now: i64) -> f64 {
        let oldest_unconsumed = self
            .entries
            .iter()
            .skip(commit.max(self.start) as usize)
            .find(|entry| entry.deliverable);
        oldest_unconsumed.map_or(0.0, |entry| (now - entry.arrival).max(0) as f64 / 1000.0)
    }

    fn execute_probe(&self, probe: &Probe) -> ProbeOutcome {
        let from = probe.from.offset.0;
        if from < self.start {
            return ProbeOutcome::Failed(Reason::OutOfRange);
        }
        let timestamp = |offset: i64| self.entries[offset as usize].timestamp.map(Timestamp);
        let stable = (from..self
            .open_transaction_offset
            .unwrap_or(self.get_end_offset()))
            .filter(|&offset| self.entries[offset as usize].deliverable);
        let mut builder = probe.create_run_builder(Duration::from_millis(INTERVAL as u64));
        for offset in stable.take(
            probe
                .get_max_records()
                .min(self.response_records.unwrap_or(40)),
        ) {
            builder.add_record(Offset(offset), timestamp(offset));
        }
        let records = builder.take_runs();
        match self.open_transaction_offset {
            _ if !records.is_empty() => ProbeOutcome::Records(records),
            Some(open) => ProbeOutcome::Blocked(Offset(open.max(from)), timestamp(open.max(from))),
            None => ProbeOutcome::Drained(Offset(self.get_end_offset())),
        }
    }
}

fn build_replicas(in_sync: u16) -> Replicas {
    Replicas {
        count: 3,
        in_sync,
        leader_is_preferred: true,
    }
}

pub struct Simulation {
    pub now: i64,
    pub logs: Vec<Log>,
    pub topic_id: u128,
    pub readable: bool,
    pub retention: Retention,
    pub group_type: GroupType,
    pub has_member: bool,
    pub member_id: String,
    /// False if the member is assigned no partition of the topic.
    pub is_subscribed: bool,
    pub group_epoch: Option<i32>,
    /// Replaces the single member that the fields above describe.
    pub membership: Option<Arc<Membership>>,
    pub coordinator: BrokerId,
    /// The state of the only partition of `__consumer_offsets`.
    pub offsets_partition_outage: Option<Unavailability>,
    pub down: bool,
    /// The committed offset of each additional group, the same for all partitions.
    pub other_commits: Vec<i64>,
    pub probe_count: usize,
    /// The number of offsets looked up by timestamp.
    pub timestamp_lookup_count: usize,
    /// The number of last stable offsets requested.
    pub stable_offset_count: usize,
    pub producer_lookup_count: usize,
    pub snapshot: Snapshot,
    /// `None` while a poll is in progress.
    driver: Option<Driver>,
    fetch_job: Option<FetchJob>,
}

impl Simulation {
    pub fn new(partitions: usize, policy: &str) -> Self {
        let options = EngineOptions {
            cluster: "default".into(),
            timing: PollTiming {
                interval: Duration::from_millis(INTERVAL as u64),
                window: Duration::from_secs(300),
            },
            read_records: ReadRecords::All,
            scope: MonitorScope::default(),
            fetch_all_log_starts: false,
        };
        let policy = if policy.is_empty() {
            Policy::default()
        } else {
            Policy::parse("policy.yaml", policy).unwrap()
        };
        Self {
            now: 1_800_000_000 * SECOND,
            logs: (0..partitions)
                .map(|_| Log {
                    commit: Some(0),
                    ..Log::default()
                })
                .collect(),
            topic_id: 1,
            readable: true,
            retention: Retention::default(),
            group_type: GroupType::Classic,
            has_member: true,
            member_id: "m-1".into(),
            is_subscribed: true,
            group_epoch: None,
            membership: None,
            coordinator: 1,
            offsets_partition_outage: None,
            down: false,
            other_commits: Vec::new(),
            probe_count: 0,
            timestamp_lookup_count: 0,
            stable_offset_count: 0,
            producer_lookup_count: 0,
            snapshot: Snapshot::default(),
            driver: Some(Driver::new(options, Arc::new(policy))),
            fetch_job: None,
        }
    }

    /// Appends `count` records with accurate timestamps to partition 0.
    pub fn produce_records(&mut self, count: usize) {
        let entry = Entry {
            arrival: self.now,
            timestamp: Some(self.now),
            deliverable: true,
        };
        self.logs[0]
            .entries
            .extend(std::iter::repeat_n(entry, count));
    }

    pub fn commit_end_offsets(&mut self) {
        self.logs
            .iter_mut()
            .for_each(|log| log.commit = Some(log.get_end_offset()));
    }

    /// Advances the clock by `duration` in 1 s steps, polling every `INTERVAL`. Returns the
    /// statuses with consecutive duplicates removed.
    pub fn simulate_duration(
        &mut self,
        duration: i64,
        mut each_second: impl FnMut(&mut Self, i64),
    ) -> Vec<Status> {
        let mut statuses = Vec::new();
        for second in 1..=duration / SECOND {
            self.now += SECOND;
            each_second(self, second);
            if self.now % INTERVAL == 0 {
                statuses.push(self.run_poll().status);
            }
        }
        statuses.dedup();
        statuses
    }

    pub fn get_subscription(&self) -> &SubscriptionSnapshot {
        &self.snapshot.groups[0].subscriptions[0]
    }

    /// Runs a poll and its probes.
    pub fn run_poll(&mut self) -> &SubscriptionSnapshot {
        self.poll_offsets(|_| ());
        self.execute_probes();
        self.get_subscription()
    }

    /// Runs a poll without its probes. `after_commits` runs once the committed offsets are fetched.
    pub fn poll_offsets(&mut self, after_commits: impl FnOnce(&mut Self)) {
        let (started, ended) = (Time(self.now), Time(self.now + LATENCY));
        let mut after_commits = Some(after_commits);
        let mut driver = self.driver.take().unwrap();
        if self.fetch_job.take().is_some() {
            // The test skipped the previous poll's probes.
            driver.apply(Observation::KeySamples {
                samples: Vec::new(),
                at: started,
            });
        }
        driver.run_poll(|request| match request {
            Request::Poll(_) if self.down => Observation::PollFailed {
                started,
                ended,
                error: "down".into(),
            },
            Request::Poll(_) => {
                let others = self
                    .other_commits
                    .iter()
                    .enumerate()
                    .map(|(index, &commit)| {
                        self.build_group(&format!("other-{index:03}"), |_| Some(commit))
                    });
                let groups = [self.build_main_group()]
                    .into_iter()
                    .chain(others)
                    .collect();
                after_commits.take().unwrap()(self);
                Observation::Poll(self.build_poll(started, ended, groups))
            }
            Request::EpochEndOffsets { poll, queries } => {
                let results = Vec::from_iter(queries.iter().map(|query| {
                    let log = &self.logs[query.partition.as_index()];
                    let end = Offset(log.epoch_end_offsets[query.epoch as usize]);
                    log.epoch_error.map_or(Ok(Some(end)), Err)
                }));
                Observation::EpochEndOffsets {
                    poll,
                    queries,
                    results,
                }
            }
            Request::LogStartOffsets {
                mut poll,
                partitions,
            } => {
                for (_, partition) in partitions {
                    poll.topics[0].partitions[partition.as_index()].log_start =
                        Some(Offset(self.logs[partition.as_index()].start));
                }
                Observation::LogStartOffsets(poll)
            }
            Request::CommittedOffsets { groups, .. } => Observation::CommittedOffsets(
                Vec::from_iter(groups.first().map(|_| self.build_main_group())),
            ),
            Request::Transactions(queries) => {
                self.stable_offset_count += queries.len();
                self.producer_lookup_count +=
                    queries.iter().filter_map(|query| query.describe_at).count();
                let results = Vec::from_iter(queries.iter().map(|query| {
                    let first_offset =
                        self.logs[query.partition.as_index()].open_transaction_offset;
                    Ok(first_offset.map(|offset| Transaction::new(Offset(offset))))
                }));
                Observation::Transactions { queries, results }
            }
            Request::Retention(topics) => Observation::Retention(
                topics
                    .into_iter()
                    .map(|name| (name, Ok(self.retention)))
                    .collect(),
            ),
        });
        let (snapshot, actions) = driver.evaluate(ended);
        self.snapshot = snapshot;
        (self.driver, self.fetch_job) = (Some(driver), actions.fetch_job);
    }

    fn build_poll(&self, started: Time, ended: Time, groups: Vec<GroupOffsets>) -> Poll {
        let partitions = self.logs.iter().map(|log| PartitionMetadata {
            leader: (!log.leaderless).then_some(1),
            replicas: build_replicas(3 - log.out_of_sync_replica_count),
            high_watermark: if log.leaderless {
                Err(Reason::NoLeader)
            } else {
                Ok(HighWatermarkSample {
                    offset: Offset(log.get_end_offset()),
                    requested_at: started,
                    received_at: ended,
                    leader_epoch: Some(log.epoch_end_offsets.len() as i32),
                })
            },
            log_start: None,
        });
        let topic = TopicMetadata {
            name: "orders".into(),
            id: TopicId(self.topic_id),
            readable: Some(self.readable),
            min_in_sync: Some(2),
            partitions: partitions.collect(),
        };
        let brokers = vec![Broker {
            id: 1,
            address: "localhost:9092".into(),
            reachable: true,
        }];
        Poll {
            started,
            ended,
            brokers,
            topics: vec![topic],
            denied: Vec::new(),
            groups,
            offsets_topic: Some(self.build_offsets_topic()),
        }
    }

    fn build_offsets_topic(&self) -> TopicMetadata {
        let (leader, in_sync) = match self.offsets_partition_outage {
            None => (Some(self.coordinator), 3),
            Some(Unavailability::NoLeader) => (None, 1),
            Some(Unavailability::UnderMinIsr { in_sync, .. }) => (Some(self.coordinator), in_sync),
        };
        TopicMetadata {
            name: OFFSETS_TOPIC.into(),
            id: TopicId::default(),
            readable: None,
            min_in_sync: Some(2),
            partitions: vec![PartitionMetadata {
                leader,
                replicas: build_replicas(in_sync),
                high_watermark: Err(Reason::Pending),
                log_start: None,
            }],
        }
    }

    /// Executes the probes that the latest poll requested.
    pub fn execute_probes(&mut self) {
        let at = Time(self.now + 2 * LATENCY);
        let mut driver = self.driver.take().unwrap();
        if let Some(FetchJob { probes, .. }) = self.fetch_job.take() {
            assert!(
                self.readable || probes.is_empty(),
                "a probe without the Read ACL"
            );
            let interval = Duration::from_millis(INTERVAL as u64);
            let outcomes = self.fetch_probes(&probes);
            let (mut corrector, now) = (TimestampCorrector::new(interval), Timestamp(at.0));
            let mut results = corrector.check_outcomes(self, probes.into_iter().zip(outcomes), now);
            let outcomes = self.fetch_probes(&corrector.plan_outlier_probes());
            results.extend(corrector.finish_searches(self, outcomes, now));
            let (probes, outcomes) = results.into_iter().unzip();
            driver.apply(Observation::Probes {
                probes,
                outcomes,
                at,
            });
            driver.apply(Observation::KeySamples {
                samples: Vec::new(),
                at,
            });
        }
        let (snapshot, _) = driver.evaluate(at);
        (self.snapshot, self.driver) = (snapshot, Some(driver));
    }

    fn build_main_group(&self) -> GroupOffsets {
        self.build_group("billing", |log| log.commit)
    }

    fn build_group(&self, id: &str, commit: impl Fn(&Log) -> Option<i64>) -> GroupOffsets {
        let logs = || (0..).map(Partition).zip(&self.logs);
        let mut offsets: Vec<_> = logs()
            .filter_map(|(partition, log)| Some((partition, Offset(commit(log)?))))
            .collect();
        let mut share_lags = Vec::new();
        if self.group_type == GroupType::Share {
            share_lags.extend(logs().map(|(partition, log)| {
                let lag = commit(log).map(|position| log.get_end_offset() - position);
                (
                    partition,
                    log.share_error.map_or(lag.ok_or(Reason::Uncommitted), Err),
                )
            }));
            offsets.retain_mut(|(partition, offset)| {
                *offset = Offset(self.logs[partition.as_index()].share_start_offset);
                share_lags[partition.as_index()].1.is_ok()
            });
        }
        let member = MemberAssignment {
            member: Arc::new(Member {
                id: self.member_id.as_str().into(),
                client_id: "app".into(),
                host: "127.0.0.1".into(),
            }),
            assigned: Vec::from_iter(self.is_subscribed.then(|| {
                (
                    "orders".into(),
                    logs().map(|(partition, _)| partition).collect(),
                )
            })),
        };
        let members = self.has_member.then_some(member).into_iter().collect();
        GroupOffsets {
            id: id.into(),
            group_type: Some(self.group_type),
            listed: true,
            at: Time(self.now),
            commits: Ok((!offsets.is_empty() || !share_lags.is_empty())
                .then(|| TopicCommits {
                    topic: "orders".into(),
                    offsets,
                    share_lags,
                })
                .into_iter()
                .collect()),
            coordinator: Some(self.coordinator),
            offsets_partition_outage: (self.offsets_partition_outage)
                .map(|outage| (Partition(0), outage)),
            other_topics: Vec::new(),
            topology: None,
            membership: self.membership.clone().or(Some(Arc::new(Membership {
                rebalancing: false,
                assigns_partitions: true,
                members,
                epoch: self.group_epoch,
            }))),
        }
    }

    fn fetch_probes(&mut self, probes: &[Probe]) -> Vec<ProbeOutcome> {
        self.probe_count += probes.len();
        let execute =
            |probe: &Probe| self.logs[probe.from.partition.as_index()].execute_probe(probe);
        probes.iter().map(execute).collect()
    }
}

impl TimestampLookup for Simulation {
    fn find_offsets(
        &mut self,
        queries: &[(&LogPosition, Timestamp)],
    ) -> Vec<Result<Option<Offset>, Reason>> {
        self.timestamp_lookup_count += queries.len();
        Vec::from_iter(queries.iter().map(|(position, timestamp)| {
            let log = &self.logs[position.partition.as_index()];
            let is_match =
                |&offset: &i64| log.entries[offset as usize].timestamp >= Some(timestamp.0);
            Ok((log.start..log.get_end_offset()).find(is_match).map(Offset))
        }))
    }
}
