//! The state of each existing topic, indexed by name.

use foldhash::{HashMap, HashSet};

use super::PollTiming;
use super::log::TopicState;
use crate::model::{ClockOffset, Name, Poll};
use crate::policy::Policy;

/// The topics whose subscriptions need re-evaluation. A fetch job usually changes only a few.
pub enum ChangedTopics {
    All,
    Only(HashSet<Name>),
}

impl ChangedTopics {
    pub fn insert(&mut self, topic: &Name) {
        if let Self::Only(topics) = self {
            topics.insert(topic.clone());
        }
    }

    pub fn contains(&self, topic: Option<&str>) -> bool {
        match self {
            Self::All => true,
            Self::Only(topics) => topic.is_some_and(|topic| topics.contains(topic)),
        }
    }
}

#[derive(Default)]
pub struct TopicStates {
    /// The topic states, sorted by name, like `Poll::topics`.
    pub all: Vec<TopicState>,
    /// Declared topics without a Describe ACL, which therefore have no state.
    pub denied: Vec<Name>,
    index: HashMap<Name, usize>,
    clock_offset: ClockOffset,
}

impl TopicStates {
    pub fn find_index(&self, name: &str) -> Option<usize> {
        self.index.get(name).copied()
    }

    pub fn get(&self, name: &str) -> Option<&TopicState> {
        self.find_index(name).map(|index| &self.all[index])
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut TopicState> {
        self.find_index(name).map(|index| &mut self.all[index])
    }

    pub fn set_clock_offset(&mut self, offset: ClockOffset) {
        self.clock_offset = offset;
        for topic in &mut self.all {
            topic.set_clock_offset(offset);
        }
    }

    /// Applies `poll`, and returns the names of the deleted or re-created topics.
    pub fn apply_poll(&mut self, poll: &Poll, policy: &Policy, timing: PollTiming) -> Vec<Name> {
        self.denied.clone_from(&poll.denied);
        let mut deleted_topics = Vec::new();
        let mut previous_topics =
            std::mem::replace(&mut self.all, Vec::with_capacity(poll.topics.len()))
                .into_iter()
                .peekable();
        for metadata in &poll.topics {
            while let Some(topic) = previous_topics.next_if(|topic| topic.name < metadata.name) {
                deleted_topics.push(topic.name);
            }
            let mut topic = match previous_topics.next_if(|topic| topic.name == metadata.name) {
                Some(topic) if topic.id == metadata.id => topic,
                Some(deleted) => {
                    deleted_topics.push(deleted.name.clone());
                    deleted.create_successor(metadata)
                }
                None => TopicState::new(
                    metadata,
                    policy.resolve_topic_policy(&metadata.name),
                    poll.started,
                ),
            };
            topic.apply_metadata(metadata, poll.started, timing);
            topic.set_clock_offset(self.clock_offset);
            self.all.push(topic);
        }
        deleted_topics.extend(previous_topics.map(|topic| topic.name));
        if !deleted_topics.is_empty() || self.index.len() != self.all.len() {
            self.index = self
                .all
                .iter()
                .enumerate()
                .map(|(index, topic)| (topic.name.clone(), index))
                .collect();
        }
        deleted_topics
    }
}
