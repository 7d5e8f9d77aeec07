//! The topics that the monitored groups consume, to which `kfresh explain` limits its polls.

use foldhash::HashSet;

use crate::model::{GroupOffsets, Name, TopicMetadata};
use crate::policy::Policy;

/// A topic is never removed, because a poll that omits it would report it as deleted.
#[derive(Default)]
pub struct ConsumedTopics(HashSet<Name>);

impl ConsumedTopics {
    /// Keeps those of `topics` on which one of `groups` has had a commit or an assignment, or is declared.
    pub fn retain_topics(
        &mut self,
        topics: &mut Vec<TopicMetadata>,
        groups: &[GroupOffsets],
        policy: &Policy,
    ) {
        for group in groups {
            let committed = group.commits.iter().flatten().map(|it| &it.topic);
            let members = group.membership.iter().flat_map(|it| &it.members);
            let assigned = members.flat_map(|it| &it.assigned).map(|(topic, _)| topic);
            self.0.extend(committed.chain(assigned).cloned());
        }
        let ids = HashSet::from_iter(groups.iter().map(|group| &group.id));
        topics.retain(|topic| {
            let topic_policy = policy.resolve_topic_policy(&topic.name);
            self.0.contains(&topic.name)
                || (topic_policy.consumers.iter()).any(|(id, _)| ids.contains(id))
        });
    }
}
