//! A simulated cluster whose stages forward records, each of which carries its source's arrival time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kfresh::analysis::{Driver, EngineOptions, Observation, PollRequest, PollTiming, Request};
use kfresh::model::pipeline::StageSnapshot;
use kfresh::model::*;
use kfresh::policy::Policy;

/// All times are in seconds since `EPOCH_SECONDS`.
pub const INTERVAL: i64 = 15;
const EPOCH_SECONDS: i64 = 1_800_000_000;

fn to_time(seconds: i64) -> Time {
    Time((EPOCH_SECONDS + seconds) * 1000)
}

#[derive(Clone, Copy)]
pub struct Record {
    pub arrival: i64,
    pub origin: i64,
}

pub struct Stage {
    pub group: Name,
    pub input: Name,
    pub outputs: Vec<Name>,
    pub commit: usize,
    /// The maximum number of records per second. 0 for a dead stage.
    pub capacity: usize,
    /// The time that each record waits before it is processed.
    pub delay: i64,
    pub is_denied: bool,
    /// The outage of the group's `__consumer_offsets` partition, during which it forwards nothing.
    pub offsets_outage: Option<Unavailability>,
    pub topology: Option<Arc<Topology>>,
}

pub struct Instance {
    driver: Driver,
    scope: MonitorScope,
    pub snapshot: Snapshot,
    pub polled_topic_count: usize,
}

/// Each topic has one partition.
#[derive(Default)]
pub struct Cluster {
    pub now: i64,
    pub logs: BTreeMap<Name, Vec<Record>>,
    pub stages: Vec<Stage>,
    /// The topics that get one new record per second.
    pub sources: Vec<Name>,
    pub instances: Vec<Instance>,
    pub is_down: bool,
}

impl Cluster {
    /// Each of `stages` is `group input output...`. The input of the first is a source.
    pub fn new(stages: &[impl AsRef<str>]) -> Self {
        let mut cluster = Self::default();
        for stage in stages {
            let names = Vec::from_iter(stage.as_ref().split(' ').map(Name::from));
            (cluster.logs).extend(names[1..].iter().map(|topic| (topic.clone(), Vec::new())));
            cluster.stages.push(Stage {
                group: names[0].clone(),
                input: names[1].clone(),
                outputs: names[2..].to_vec(),
                commit: 0,
                capacity: usize::MAX,
                delay: 1,
                is_denied: false,
                offsets_outage: None,
                topology: None,
            });
        }
        cluster.sources.push(cluster.stages[0].input.clone());
        cluster
    }

    /// Returns a policy that declares every edge, with each group as its own owner, followed by
    /// `extra`.
    pub fn format_policy(&self, extra: &str) -> String {
        let mut consumers = BTreeMap::<_, Vec<_>>::new();
        for Stage {
            group,
            input,
            outputs,
            ..
        } in &self.stages
        {
            let entry = format!("{group}: {{owner: {group}, outputTopics: {outputs:?}}}");
            consumers.entry(input).or_default().push(entry);
        }
        let topics = (consumers.iter()).map(|(topic, entries)| {
            format!("  {topic}: {{consumers: {{{}}}}}", entries.join(", "))
        });
        format!("topics:\n{}\n{extra}", Vec::from_iter(topics).join("\n"))
    }

    pub fn start_instance(&mut self, policy: &str, scope: MonitorScope) {
        let options = EngineOptions {
            cluster: "default".into(),
            timing: PollTiming {
                interval: Duration::from_secs(INTERVAL as u64),
                window: Duration::from_secs(300),
            },
            read_records: ReadRecords::All,
            scope: scope.clone(),
            fetch_all_log_starts: false,
        };
        self.instances.push(Instance {
            driver: Driver::new(options, parse_policy(policy)),
            scope,
            snapshot: Snapshot::default(),
            polled_topic_count: 0,
        });
    }

    pub fn reload_policy(&mut self, policy: &str) {
        (self.instances[0].driver).apply(Observation::Policy(Ok(parse_policy(policy))));
    }

    pub fn get_snapshot(&self) -> &Snapshot {
        &self.instances[0].snapshot
    }

    pub fn get_stage(&self, index: usize) -> &StageSnapshot {
        let Stage { group, input, .. } = &self.stages[index];
        let pipelines = &self.get_snapshot().pipelines;
        pipelines.find_stage(group, Some(input)).unwrap()
    }

    pub fn get_subscription(&self, index: usize) -> &SubscriptionSnapshot {
        let Stage { group, input, .. } = &self.stages[index];
        let group = self.get_snapshot().find_group(group).unwrap();
        group.find_subscription(Some(input)).unwrap()
    }

    pub fn list_writers(&self, index: usize) -> impl Iterator<Item = usize> {
        let input = &self.stages[index].input;
        (0..self.stages.len()).filter(move |&writer| self.stages[writer].outputs.contains(input))
    }

    /// Returns the age of the oldest source record that has not passed stage `index`, by scanning the
    /// pending records. The graph must be acyclic.
    pub fn compute_true_age(&self, index: usize) -> i64 {
        let stage = &self.stages[index];
        let pending = self.logs[&stage.input][stage.commit..].iter();
        let upstream = self
            .list_writers(index)
            .map(|writer| self.compute_true_age(writer));
        (pending
            .map(|record| self.now - record.origin)
            .chain(upstream))
        .fold(0, i64::max)
    }

    pub fn simulate_duration(&mut self, seconds: i64) {
        (0..seconds).for_each(|_| self.simulate_second());
    }

    pub fn simulate_second(&mut self) {
        self.now += 1;
        let (arrival, origin) = (self.now, self.now);
        for topic in &self.sources {
            (self.logs.get_mut(topic).unwrap()).push(Record { arrival, origin });
        }
        for stage in (self.stages.iter_mut()).filter(|stage| stage.offsets_outage.is_none()) {
            let ready = (self.logs[&stage.input][stage.commit..].iter())
                .take(stage.capacity)
                .take_while(|record| record.arrival + stage.delay <= arrival);
            let outputs = Vec::from_iter(ready.map(|&record| Record { arrival, ..record }));
            stage.commit += outputs.len();
            for topic in &stage.outputs {
                self.logs.get_mut(topic).unwrap().extend(&outputs);
            }
        }
        if self.now % INTERVAL == 0 {
            let mut instances = std::mem::take(&mut self.instances);
            instances
                .iter_mut()
                .for_each(|instance| self.run_poll(instance));
            self.instances = instances;
        }
    }

    fn run_poll(&self, instance: &mut Instance) {
        let at = to_time(self.now);
        let driver = &mut instance.driver;
        driver.run_poll(|request| match request {
            Request::Poll(_) if self.is_down => Observation::PollFailed {
                started: at,
                ended: at,
                error: "down".into(),
            },
            Request::Poll(request) => {
                let poll = self.build_poll(&request, &instance.scope);
                instance.polled_topic_count = poll.topics.len();
                Observation::Poll(poll)
            }
            Request::EpochEndOffsets { .. } => unreachable!("no partition has a leader epoch"),
            Request::LogStartOffsets { poll, .. } => Observation::LogStartOffsets(poll),
            Request::CommittedOffsets { .. } => Observation::CommittedOffsets(Vec::new()),
            Request::Transactions(queries) => Observation::Transactions {
                results: vec![Ok(None); queries.len()],
                queries,
            },
            Request::Retention(_) => Observation::Retention(Vec::new()),
        });
        let (_, actions) = driver.evaluate(at);
        if let Some(job) = actions.fetch_job {
            let outcomes = job.probes.iter().map(|probe| {
                let record = self.logs[&probe.from.topic][probe.from.offset.0 as usize];
                let timestamp = Timestamp(to_time(record.arrival).0);
                ProbeOutcome::Records(vec![RecordRun::from_record(
                    probe.from.offset,
                    Some(timestamp),
                )])
            });
            let (outcomes, probes, samples) = (outcomes.collect(), job.probes, Vec::new());
            driver.apply(Observation::Probes {
                probes,
                outcomes,
                at,
            });
            driver.apply(Observation::KeySamples { samples, at });
        }
        (instance.snapshot, _) = driver.evaluate(at);
    }

    fn build_poll(&self, request: &PollRequest, scope: &MonitorScope) -> Poll {
        let at = to_time(self.now);
        let is_monitored = |topic: &Name| {
            request.policy.is_topic_in_scope(topic, scope) || request.foreign_topics.contains(topic)
        };
        let logs = self.logs.iter().filter(|(topic, _)| is_monitored(topic));
        let topics = logs.map(|(topic, log)| TopicMetadata {
            name: topic.clone(),
            id: TopicId(1),
            readable: Some(true),
            min_in_sync: None,
            partitions: vec![PartitionMetadata {
                leader: Some(1),
                replicas: Replicas {
                    count: 1,
                    in_sync: 1,
                    leader_is_preferred: true,
                },
                high_watermark: Ok(HighWatermarkSample {
                    offset: Offset(log.len() as i64),
                    requested_at: at,
                    received_at: at,
                    leader_epoch: None,
                }),
                log_start: Some(Offset(0)),
            }],
        });
        let mut stages =
            Vec::from_iter((self.stages.iter()).filter(|stage| scope.groups.allows(&stage.group)));
        stages.sort_by_key(|stage| (&stage.group, &stage.input));
        let groups = stages.chunk_by(|a, b| a.group == b.group).map(|stages| {
            let (monitored, others): (Vec<&Stage>, Vec<&Stage>) =
                stages.iter().partition(|stage| is_monitored(&stage.input));
            let commits = monitored.iter().map(|stage| TopicCommits {
                topic: stage.input.clone(),
                offsets: vec![(Partition(0), Offset(stage.commit as i64))],
                share_lags: Vec::new(),
            });
            let is_running = stages.iter().any(|stage| stage.capacity > 0);
            let member = is_running.then(|| MemberAssignment {
                member: Arc::new(Member {
                    id: "m-1".into(),
                    client_id: "app".into(),
                    host: "127.0.0.1".into(),
                }),
                assigned: (stages.iter())
                    .map(|stage| (stage.input.clone(), vec![Partition(0)]))
                    .collect(),
            });
            GroupOffsets {
                id: stages[0].group.clone(),
                group_type: Some(GroupType::Classic),
                listed: true,
                at,
                commits: match stages[0].is_denied {
                    true => Err(Reason::Denied),
                    false => Ok(commits.collect()),
                },
                coordinator: Some(1),
                offsets_partition_outage: (stages[0].offsets_outage)
                    .map(|outage| (Partition(0), outage)),
                other_topics: others.iter().map(|stage| stage.input.clone()).collect(),
                topology: stages[0].topology.clone(),
                membership: Some(Arc::new(Membership {
                    assigns_partitions: true,
                    members: Vec::from_iter(member),
                    ..Membership::default()
                })),
            }
        });
        Poll {
            started: at,
            ended: at,
            topics: topics.collect(),
            groups: groups.collect(),
            ..Poll::default()
        }
    }
}

fn parse_policy(text: &str) -> Arc<Policy> {
    Arc::new(Policy::parse("policy.yaml", text).unwrap())
}
