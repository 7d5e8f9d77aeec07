//! Selects the probes of a fetch job, and their order.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::state::Engine;
use crate::analysis::PollTiming;
use crate::analysis::consumer::Subscription;
use crate::analysis::log::TopicState;
use crate::model::{Offset, Partition, Probe, Time};

/// The probe limit per fetch job, which is more than the default budgets allow. The rest are
/// deferred.
const MAX_PROBES: usize = 32_768;
/// The limit for inactive groups, which spreads their first reads over several polls.
const MAX_INACTIVE_PROBES: usize = 8_192;

/// The sort key of an active group's probe. The lowest is fetched first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct ProbePriority {
    is_abandoned: bool,
    /// False for the partition with the largest lag, which usually determines the group's age.
    is_secondary: bool,
    is_undeclared: bool,
    /// An unchanged commit needs one probe, whereas an advancing commit needs more in later polls.
    is_advancing: bool,
    /// The index among its subscription's probes, so that subscriptions are served round-robin.
    rank: u32,
}

impl ProbePriority {
    fn with_rank(self, rank: usize) -> Self {
        Self {
            is_secondary: rank > 0,
            rank: rank as u32,
            ..self
        }
    }
}

/// An offset that a subscription needs to have probed.
#[derive(Clone, Copy)]
struct ProbeTarget {
    partition: Partition,
    offset: Offset,
    /// The lag of the partition, if its age needs a probe.
    lag: Option<i64>,
    is_advancing: bool,
    read_ahead: bool,
    checks_order: bool,
}

fn iter_targets(
    subscription: &Subscription,
    topic: &TopicState,
    (now, timing): (Time, PollTiming),
) -> impl Iterator<Item = ProbeTarget> {
    let states = (subscription.partitions.iter())
        .filter(|state| state.probe_offset.is_some() || state.uses_old_timestamp);
    states.flat_map(move |state| {
        let create_target = |offset| ProbeTarget {
            partition: state.partition,
            offset,
            lag: None,
            is_advancing: state.unchanged_polls == 0,
            read_ahead: true,
            checks_order: state.uses_old_timestamp,
        };
        let age_target = state.probe_offset.map(|offset| ProbeTarget {
            lag: (state.get_sample()).map(|sample| sample.high_watermark - offset),
            read_ahead: state.commit.is_some_and(|commit| commit.has_changed)
                && state.unchanged_polls == 0,
            ..create_target(offset)
        });
        let calibration = (topic.logs.get(state.partition.as_index()))
            .filter(|_| state.uses_old_timestamp)
            .and_then(|log| log.plan_calibration(now, timing));
        let lag = age_target.and_then(|target| target.lag);
        let calibration = calibration.map(|offset| ProbeTarget {
            lag,
            ..create_target(offset)
        });
        age_target.into_iter().chain(calibration)
    })
}

/// Collects distinct probes.
struct ProbeList<'a> {
    probes: Vec<Probe>,
    positions: HashSet<(&'a str, Partition, Offset)>,
    now: Time,
    timing: PollTiming,
}

impl<'a> ProbeList<'a> {
    fn add_target(&mut self, topic: &'a TopicState, target: ProbeTarget, is_inactive: bool) {
        if let Some(probe) =
            topic.plan_probe(target.partition, target.offset, self.now, self.timing)
            && (self.positions).insert((&topic.name, target.partition, target.offset))
        {
            self.probes.push(Probe {
                read_ahead: target.read_ahead,
                checks_order: target.checks_order,
                is_inactive,
                ..probe
            });
        }
    }
}

impl Engine {
    /// Returns the distinct probes of active groups in the order of their [`ProbePriority`], and
    /// then those of inactive groups.
    pub fn plan_probes(&self, now: Time) -> Vec<Probe> {
        let timing = self.options.timing;
        let (mut active, mut inactive, mut targets) = (Vec::new(), Vec::new(), Vec::new());
        for subscription in self.iter_lagging_subscriptions() {
            let Some(topic) = subscription.find_topic(&self.topics) else {
                continue;
            };
            let mut unsorted = iter_targets(subscription, topic, (now, timing)).peekable();
            if unsorted.peek().is_none() {
                continue;
            }
            if subscription.is_inactive() {
                inactive.push((subscription, topic));
                continue;
            }
            targets.extend(unsorted);
            targets.sort_by_key(|target| Reverse(target.lag));
            active.extend(targets.drain(..).enumerate().map(|(rank, target)| {
                let priority = ProbePriority {
                    is_abandoned: subscription.abandoned,
                    is_undeclared: !subscription.policy.routing.declared,
                    is_advancing: target.is_advancing,
                    ..ProbePriority::default()
                };
                (priority.with_rank(rank), topic, target)
            }));
        }
        for topic in &self.topics.all {
            for (rank, (partition, offset)) in topic.list_silence_offsets().enumerate() {
                let target = ProbeTarget {
                    partition,
                    offset,
                    lag: None,
                    is_advancing: false,
                    read_ahead: true,
                    checks_order: false,
                };
                active.push((ProbePriority::default().with_rank(rank), topic, target));
            }
        }
        active.sort_by_key(|&(priority, ..)| priority);

        let mut list = ProbeList {
            probes: Vec::new(),
            positions: HashSet::default(),
            now,
            timing,
        };
        for (_, topic, target) in active {
            if list.probes.len() < MAX_PROBES {
                list.add_target(topic, target, false);
            }
        }
        self.add_inactive_probes(&mut list, inactive);
        list.probes.shrink_to_fit();
        list.probes
    }

    /// Adds probes in log order, so that each batch is fetched once for all the groups in it.
    fn add_inactive_probes<'a>(
        &self,
        list: &mut ProbeList<'a>,
        mut subscriptions: Vec<(&Subscription, &'a TopicState)>,
    ) {
        let max_count = MAX_PROBES.min(list.probes.len() + MAX_INACTIVE_PROBES);
        subscriptions.sort_by_key(|&(subscription, topic)| (subscription.abandoned, &topic.name));
        let mut topics = Vec::from_iter(subscriptions.chunk_by(|a, b| a.1.name == b.1.name));
        // The first topic changes in each poll, so that failing probes cannot exclude the others.
        let first_index = self.header.poll_count as usize % topics.len().max(1);
        topics.rotate_left(first_index);
        for subscriptions in topics {
            let (topic, time) = (subscriptions[0].1, (list.now, list.timing));
            let mut targets = Vec::from_iter(
                (subscriptions.iter())
                    .flat_map(|&(subscription, _)| iter_targets(subscription, topic, time)),
            );
            targets.sort_unstable_by_key(|target| (target.partition, target.offset));
            for target in targets {
                if list.probes.len() >= max_count {
                    return;
                }
                list.add_target(topic, target, true);
            }
        }
    }
}
