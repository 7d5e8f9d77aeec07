//! Orders stages from source to sink, breaks cycles, and finds the connected pipelines.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::model::pipeline::StageId;
use crate::model::{Name, SubscriptionSnapshot};
use crate::policy::ConsumerPolicy;

pub struct Stage<'a> {
    pub id: Arc<StageId>,
    /// Sorted by name.
    pub output_topics: Vec<Name>,
    pub policy: Arc<ConsumerPolicy>,
    /// `None` if this instance does not monitor the stage.
    pub snapshot: Option<&'a SubscriptionSnapshot>,
    /// False if another shard reports the stage.
    pub is_local: bool,
}

/// All stage references are indexes into `stages`.
pub struct Graph<'a> {
    pub stages: Vec<Stage<'a>>,
    /// The writers of each topic that a stage reads, without those that close a cycle.
    pub writers: HashMap<Name, Vec<usize>>,
    /// The pipelines that have a local stage. Each stage follows its upstream stages.
    pub pipelines: Vec<Vec<usize>>,
}

impl<'a> Graph<'a> {
    pub fn new(stages: Vec<Stage<'a>>) -> Self {
        let mut readers = HashMap::<&Name, Vec<usize>>::default();
        for (index, stage) in stages.iter().enumerate() {
            if let Some(topic) = &stage.id.topic {
                readers.entry(topic).or_default().push(index);
            }
        }
        let ranks = rank_topics(&stages, &readers);
        let get_rank = |index: usize| (stages[index].id.topic.as_ref()).map(|topic| ranks[topic]);

        let mut writers = HashMap::<Name, Vec<usize>>::default();
        let mut components = DisjointSets((0..stages.len()).collect());
        let mut written_topics = HashSet::default();
        for (index, stage) in stages.iter().enumerate() {
            for topic in &stage.output_topics {
                let Some(readers) = readers.get(topic) else {
                    continue;
                };
                if get_rank(index) < Some(ranks[topic]) {
                    writers.entry(topic.clone()).or_default().push(index);
                }
                let unmerged_count = if written_topics.insert(topic) {
                    readers.len()
                } else {
                    1
                };
                for &reader in &readers[..unmerged_count] {
                    components.merge_sets(index, reader);
                }
            }
        }
        let mut order = Vec::from_iter(0..stages.len());
        order.sort_by_cached_key(|&index| get_rank(index));
        let mut pipelines = BTreeMap::<usize, Vec<usize>>::new();
        for index in order {
            let root = components.find_root(index);
            pipelines.entry(root).or_default().push(index);
        }
        let pipelines = (pipelines.into_values())
            .filter(|pipeline| pipeline.iter().any(|&index| stages[index].is_local))
            .collect();
        Self {
            stages,
            writers,
            pipelines,
        }
    }
}

/// Ranks the input topics in reverse postorder of a depth-first search, so that only an edge that
/// closes a cycle leads to a rank that is not higher.
fn rank_topics<'a>(
    stages: &[Stage],
    readers: &HashMap<&'a Name, Vec<usize>>,
) -> HashMap<&'a Name, usize> {
    let outputs = HashSet::from_iter(stages.iter().flat_map(|stage| &stage.output_topics));
    let retry_topics = (stages.iter()).flat_map(|stage| &stage.policy.retry_topics);
    let retry_topics = HashSet::from_iter(retry_topics);
    // A cycle is entered at the topic that sorts first. A retry topic's name usually extends its
    // source's.
    let mut topics = Vec::from_iter(readers.keys().copied());
    topics.sort_by_cached_key(|&topic| {
        let is_retry_topic = retry_topics.contains(topic);
        (outputs.contains(topic), is_retry_topic, topic.len(), topic)
    });
    let indexes = HashMap::from_iter(topics.iter().copied().zip(0_usize..));
    let list_successors = |index: usize| {
        let outputs =
            (readers[topics[index]].iter()).flat_map(|&stage| &stages[stage].output_topics);
        let mut successors =
            Vec::from_iter(outputs.filter_map(|topic| indexes.get(topic).copied()));
        successors.sort_unstable();
        successors.into_iter()
    };

    let mut ranks = HashMap::default();
    let mut is_visited = vec![false; topics.len()];
    let mut stack = Vec::new();
    for root in 0..topics.len() {
        let mut next = Some(root);
        loop {
            if let Some(index) = next.filter(|&index| !is_visited[index]) {
                is_visited[index] = true;
                stack.push((index, list_successors(index)));
            }
            let Some((index, successors)) = stack.last_mut() else {
                break;
            };
            next = successors.next();
            if next.is_none() {
                ranks.insert(topics[*index], topics.len() - ranks.len());
                stack.pop();
            }
        }
    }
    ranks
}

/// The parent of each element. The root of a set is its smallest element.
struct DisjointSets(Vec<usize>);

impl DisjointSets {
    fn find_root(&mut self, mut index: usize) -> usize {
        while self.0[index] != index {
            self.0[index] = self.0[self.0[index]];
            index = self.0[index];
        }
        index
    }

    fn merge_sets(&mut self, first: usize, second: usize) {
        let (first, second) = (self.find_root(first), self.find_root(second));
        self.0[first.max(second)] = first.min(second);
    }
}
