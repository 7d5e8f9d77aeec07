//! The description of one scenario. Times are in seconds since the start of the run.

#[derive(Clone, Copy, PartialEq)]
pub enum Client {
    Classic,
    Consumer,
    Share,
    Streams,
    StreamsProtocol,
    Connect,
    Librdkafka,
    Sarama,
}

impl Client {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Consumer => "consumer",
            Self::Share => "share",
            Self::Streams => "streams",
            Self::StreamsProtocol => "streams-protocol",
            Self::Connect => "connect",
            Self::Librdkafka => "librdkafka",
            Self::Sarama => "sarama",
        }
    }
}

/// The application that each member runs.
#[derive(Clone, Default)]
pub struct Application {
    /// The processing rate of one member, in records per second.
    pub capacity: f64,
    /// The processing rate after [`Step::SlowHandler`], in records per second.
    pub slow_capacity: f64,
    pub read_committed: bool,
    /// If not 0, the member assigns itself every partition and commits at this interval.
    pub checkpoint_seconds: f64,
    pub restart_delay_seconds: f64,
    pub leaves_on_crash: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    /// Sets the uniformly distributed produce rate over all topics, in records per second.
    SetRate(f64),
    /// Produces this number of records in one burst.
    Surge(usize),
    /// Subsequent records are processed at `slow_capacity`.
    SlowHandler,
    /// Adds traffic with a single key, at this rate in records per second.
    AddHotKey(f64),
    /// Adds traffic with many keys on partition 0, at this rate in records per second.
    AddHotPartition(f64),
    /// Produces one record on which the handler fails: `hang` or `poison`.
    InjectFault(&'static str),
    StartMembers(u32),
    /// Shuts down this number of members, oldest first.
    StopMembers(u32),
    /// Kills this number of members, newest first, without a LeaveGroup request.
    KillMembers(u32),
    AddAdvisedMembers,
    /// Every member pauses partition 0.
    PausePartition,
    /// Every member unsubscribes from all but the first topic.
    Unsubscribe,
    BeginTransaction,
    CommitTransaction,
    StopExtraBroker,
}

/// The condition that determines the start time of a cause.
#[derive(Clone, Copy)]
pub enum Trigger {
    At(f64),
    /// The cause starts at the first client event with the given name after the given time.
    Event(&'static str, f64),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Recipient {
    Nobody,
    GroupOwner,
    TopicOwner,
    Platform,
}

/// The replicas that are assigned to the extra broker.
#[derive(Clone, Copy, PartialEq)]
pub enum ExtraReplicas {
    None,
    /// The only replica of partition 0.
    Leader,
    /// One of two replicas of each partition, with `min.insync.replicas=2`.
    Followers,
}

#[derive(Clone)]
pub struct Scenario {
    /// The group id. It starts with the client's name, as Connect requires.
    pub group: String,
    pub client: Client,
    pub application: Application,
    pub member_count: u32,
    pub topic_count: u32,
    /// The partition count of each topic.
    pub partition_count: u32,
    pub extra_replicas: ExtraReplicas,
    /// The initial produce rate over all topics, in records per second.
    pub rate: f64,
    pub freshness_seconds: u64,
    pub steps: Vec<(f64, Step)>,
    pub causes: Vec<(Trigger, &'static str)>,
    pub recipient: Recipient,
    pub scores_catch_up: bool,
    pub seed: u64,
}

impl Scenario {
    pub fn list_topics(&self) -> Vec<String> {
        Vec::from_iter((1..=self.topic_count).map(|number| format!("{}.{number}", self.group)))
    }

    pub fn get_group_owner(&self) -> String {
        format!("{}-consumers", self.group)
    }

    pub fn get_topic_owner(&self) -> String {
        format!("{}-producers", self.group)
    }

    /// Returns the Alertmanager receiver that must be notified.
    pub fn get_expected_receiver(&self) -> Option<String> {
        let owner = match self.recipient {
            Recipient::Nobody => return None,
            Recipient::GroupOwner => self.get_group_owner(),
            Recipient::TopicOwner => self.get_topic_owner(),
            Recipient::Platform => "platform".into(),
        };
        Some(owner + "-pager")
    }

    pub fn find_step_time(&self, step: Step) -> Option<f64> {
        let found = self.steps.iter().find(|(_, other)| *other == step);
        found.map(|(time, _)| *time)
    }

    pub fn compute_final_rate(&self) -> f64 {
        self.steps.iter().fold(self.rate, |rate, step| match step {
            (_, Step::SetRate(new_rate)) => *new_rate,
            _ => rate,
        })
    }

    /// Returns the busiest member's produce rate divided by its capacity, after all steps, with
    /// `member_count` members.
    pub fn compute_utilization(&self, member_count: u32) -> f64 {
        let capacity = match self.find_step_time(Step::SlowHandler) {
            Some(_) => self.application.slow_capacity,
            None => self.application.capacity,
        };
        let traffic_ratio = match self.client {
            Client::Share => 1.0 / f64::from(member_count),
            // With several topics, this assumes the range assignor, which assigns each topic
            // separately.
            _ => {
                f64::from(self.partition_count.div_ceil(member_count))
                    / f64::from(self.partition_count)
            }
        };
        self.compute_final_rate() * traffic_ratio / capacity
    }
}
