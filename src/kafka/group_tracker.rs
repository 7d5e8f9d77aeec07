//! Tracks groups and their coordinators across polls, and fetches their members and commits.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::admin::Client;
use super::admin::commits::{CommitQuery, GroupCommits, fetch_commits};
use super::admin::groups::{GroupListing, find_coordinators, list_groups};
use super::admin::members::{MemberQuery, describe_groups};
use super::admin::share_offsets::fetch_share_offsets;
use super::admin::topology::describe_topologies;
use super::topology_cache::TopologyCache;
use crate::model::{
    Broker, BrokerId, GroupOffsets, GroupType, Membership, Name, NameFilter, Operation, Reason,
    Time, TopicMetadata, Topology,
};
use crate::policy::Policy;
use crate::support::clock;

/// How long an empty group is described after its last activity. It exceeds the 5 minute limit of
/// Kubernetes' restart back-off, so that the epoch of a crash loop remains tracked.
const EPOCH_TRACKING_PERIOD: Duration = Duration::from_secs(600);

pub struct GroupTracker {
    filter: NameFilter,
    groups: HashMap<Name, TrackedGroup>,
    /// False on a cluster without ListGroups, such as librdkafka's mock. It may also return commits
    /// only for partitions that a request names.
    supports_listing: bool,
}

#[derive(Default)]
struct TrackedGroup {
    coordinator: Option<BrokerId>,
    /// The type from the latest listing that included the group. A listing may omit a group during
    /// a coordinator change.
    group_type: Option<GroupType>,
    /// The group's listing from the current poll.
    listing: Option<GroupListing>,
    is_declared: bool,
    /// The declared topics and their partition counts, on a cluster without ListGroups.
    declared_topics: Vec<(Name, usize)>,
    /// The time when the group's commits were last fetched.
    fetched_at: Time,
    /// True if `membership` is from this poll.
    is_described: bool,
    membership: Option<Arc<Membership>>,
    /// The time when the group was first described, last had members, or last changed its epoch.
    active_at: Option<Time>,
    /// `Some` for a streams group.
    topology_cache: Option<Box<TopologyCache>>,
}

impl TrackedGroup {
    fn set_membership(&mut self, membership: &Membership, now: Time) {
        let has_new_epoch = (self.membership.as_ref()).is_none_or(|previous| {
            membership.epoch.is_some() && membership.epoch != previous.epoch
        });
        if has_new_epoch || !membership.members.is_empty() {
            self.active_at = Some(now);
        }
        self.is_described = true;
        if self.membership.as_deref() != Some(membership) {
            // A clone has no spare capacity.
            self.membership = Some(Arc::new(membership.clone()));
        }
    }

    fn get_topology(&self) -> Option<Arc<Topology>> {
        self.topology_cache.as_ref()?.topology.clone()
    }

    fn needs_epoch(&self, now: Time) -> bool {
        self.active_at
            .is_none_or(|active_at| now - active_at < EPOCH_TRACKING_PERIOD)
    }
}

/// Allocates a name only for a new group.
fn get_or_insert_group<'a>(
    groups: &'a mut HashMap<Name, TrackedGroup>,
    id: &str,
) -> &'a mut TrackedGroup {
    if !groups.contains_key(id) {
        groups.insert(id.into(), TrackedGroup::default());
    }
    groups.get_mut(id).expect("the group was inserted")
}

impl GroupTracker {
    pub fn new(filter: NameFilter) -> Self {
        Self {
            filter,
            groups: HashMap::default(),
            supports_listing: true,
        }
    }

    /// Lists groups on every broker, and marks the brokers that do not reply as unreachable. Fails
    /// if none replies.
    pub async fn list_groups(
        &mut self,
        client: &Client,
        brokers: &mut [Broker],
    ) -> Result<(), Reason> {
        for group in self.groups.values_mut() {
            (group.listing, group.is_described, group.is_declared) = (None, false, false);
            group.declared_topics.clear();
        }
        let broker_ids: Vec<_> = brokers.iter().map(|broker| broker.id).collect();
        let results = list_groups(client, &broker_ids, |id, listing| {
            if self.filter.allows(id) {
                let group = get_or_insert_group(&mut self.groups, id);
                (group.listing, group.coordinator) = (Some(listing), Some(listing.coordinator));
                group.group_type = listing.group_type;
            }
        })
        .await;
        self.supports_listing = !results.contains(&Err(Reason::Unsupported));
        let mut failure = Reason::Unreachable;
        for (broker, result) in brokers.iter_mut().zip(results) {
            let Some(reason) = result.err().filter(|&reason| reason != Reason::Unsupported) else {
                continue;
            };
            client
                .get_metrics()
                .count_error(Operation::ListGroups, reason);
            if matches!(
                reason,
                Reason::Timeout | Reason::Unreachable | Reason::Authentication
            ) {
                client.mark_broker_unreachable(broker.id);
                (broker.reachable, failure) = (false, reason);
            }
        }
        brokers
            .iter()
            .any(|broker| broker.reachable)
            .then_some(())
            .ok_or(failure)
    }

    /// Fetches the groups that are listed, are declared, or had commits at the last poll.
    pub async fn fetch_groups(
        &mut self,
        client: &Client,
        topics: &[TopicMetadata],
        policy: &Policy,
    ) -> Vec<GroupOffsets> {
        self.add_declared_groups(topics, policy);
        self.update_memberships(client).await;
        self.update_topologies(client).await;
        // If a slow broker exceeds its deadline, its unfetched groups are requested first in the
        // next poll.
        let mut groups: Vec<_> = self.groups.iter().collect();
        groups.sort_by_key(|(_, group)| (!group.is_declared, group.fetched_at));
        let ids: Vec<Name> = groups.into_iter().map(|(id, _)| id.clone()).collect();
        let results = self.fetch_commits(client, topics, &ids).await;
        for result in &results {
            let has_no_commits = (result.commits.as_ref())
                .map_or_else(|&reason| reason == Reason::Denied, Vec::is_empty);
            if has_no_commits && !result.listed && !self.groups[&result.id].is_declared {
                self.groups.remove(&result.id);
            }
        }
        results
    }

    fn add_declared_groups(&mut self, topics: &[TopicMetadata], policy: &Policy) {
        for id in policy
            .list_named_groups()
            .iter()
            .filter(|id| self.filter.allows(id))
        {
            get_or_insert_group(&mut self.groups, id).is_declared = true;
        }
        for topic in topics {
            for (id, _) in policy
                .resolve_topic_policy(&topic.name)
                .consumers
                .iter()
                .filter(|(id, _)| self.filter.allows(id))
            {
                let group = get_or_insert_group(&mut self.groups, id);
                group.is_declared = true;
                if !self.supports_listing {
                    group
                        .declared_topics
                        .push((topic.name.clone(), topic.partitions.len()));
                }
            }
        }
    }

    async fn update_memberships(&mut self, client: &Client) {
        let now = clock::now();
        let queries = Vec::from_iter(self.groups.iter().filter_map(|(id, group)| {
            Some(MemberQuery {
                group: id.clone(),
                listing: group.listing?,
                needs_epoch: group.needs_epoch(now),
            })
        }));
        describe_groups(client, &queries, |id, result| match result {
            Ok(membership) => {
                get_or_insert_group(&mut self.groups, id).set_membership(&membership, now)
            }
            Err(Reason::NotFound | Reason::Unsupported) => {}
            Err(reason) => client
                .get_metrics()
                .count_error(Operation::DescribeGroups, reason),
        })
        .await;
    }

    async fn update_topologies(&mut self, client: &Client) {
        let now = clock::now();
        let queries = Vec::from_iter(self.groups.iter_mut().filter_map(|(id, group)| {
            if group.group_type != Some(GroupType::Streams) {
                group.topology_cache = None;
                return None;
            }
            let coordinator = group.listing?.coordinator;
            let epoch = group
                .membership
                .as_ref()
                .and_then(|membership| membership.epoch);
            group
                .topology_cache
                .get_or_insert_with(|| Box::new(TopologyCache::new(now)))
                .start_request(epoch, now)
                .then(|| (coordinator, id.clone()))
        }));
        describe_topologies(client, queries, |id, topology| {
            let group = self.groups.get_mut(id);
            if let Some(cache) = group.and_then(|group| group.topology_cache.as_mut()) {
                cache.set_topology(topology);
            }
        })
        .await;
    }

    /// Fetches commits from each group's last coordinator. If that is unknown, unavailable or no
    /// longer the coordinator, looks up the coordinator and retries once.
    pub async fn fetch_commits(
        &mut self,
        client: &Client,
        topics: &[TopicMetadata],
        ids: &[Name],
    ) -> Vec<GroupOffsets> {
        let mut results = Vec::from_iter(ids.iter().filter_map(|id| {
            let group = self.groups.get(id)?;
            Some(GroupOffsets {
                id: id.clone(),
                group_type: group.group_type,
                listed: group.listing.is_some(),
                at: clock::now(),
                commits: Err(Reason::NoCoordinator),
                coordinator: None,
                offsets_partition_outage: None,
                other_topics: Vec::new(),
                topology: group.get_topology(),
                membership: group.membership.clone().filter(|_| group.is_described),
            })
        }));
        self.query_coordinators(client, topics, results.iter_mut().collect())
            .await;

        let mut failed: Vec<_> = (results.iter_mut())
            .filter(|result| {
                matches!(
                    result.commits,
                    Err(Reason::NoCoordinator | Reason::Unreachable)
                )
            })
            .collect();
        let failed_ids: Vec<&str> = failed.iter().map(|result| &*result.id).collect();
        let coordinators = find_coordinators(client, &failed_ids).await;
        for (result, coordinator) in failed.iter_mut().zip(coordinators) {
            get_or_insert_group(&mut self.groups, &result.id).coordinator = coordinator.ok();
            result.commits = coordinator.and(Err(Reason::NoCoordinator));
        }
        self.query_coordinators(client, topics, failed).await;

        for result in &results {
            let failure = match &result.commits {
                Ok(commits) => {
                    get_or_insert_group(&mut self.groups, &result.id).fetched_at = result.at;
                    let mut offsets = commits.iter().flat_map(|topic| &topic.offsets);
                    offsets
                        .any(|(_, offset)| offset.0 < 0)
                        .then_some(Reason::InvalidCommit)
                }
                Err(reason) => Some(*reason),
            };
            if let Some(reason) = failure {
                client.get_metrics().count_error(Operation::Commits, reason);
            }
        }
        results
    }

    /// Updates those of `results` whose group has a known coordinator. `topics` is sorted by name.
    async fn query_coordinators(
        &self,
        client: &Client,
        topics: &[TopicMetadata],
        results: Vec<&mut GroupOffsets>,
    ) {
        let resolve_topic = |name: &str| {
            let index = topics
                .binary_search_by(|topic| (*topic.name).cmp(name))
                .ok()?;
            Some(topics[index].name.clone())
        };
        let (share_groups, other_groups) =
            (results.into_iter()).partition(|result| result.group_type == Some(GroupType::Share));
        let (queries, mut results) = self.build_queries(other_groups);
        fetch_commits(client, &queries, resolve_topic, |index, commits| {
            set_commits(results[index], queries[index].coordinator, commits)
        })
        .await;
        // Share groups are queried last, so that few records arrive between fetching their lag and
        // fetching the high watermarks.
        let (queries, mut results) = self.build_queries(share_groups);
        fetch_share_offsets(client, &queries, resolve_topic, |index, commits| {
            set_commits(results[index], queries[index].coordinator, commits)
        })
        .await;
    }

    fn build_queries<'a>(
        &self,
        results: Vec<&'a mut GroupOffsets>,
    ) -> (Vec<CommitQuery<'_>>, Vec<&'a mut GroupOffsets>) {
        (results.into_iter())
            .filter_map(|result| {
                let (id, group) = self.groups.get_key_value(&result.id)?;
                let query = CommitQuery {
                    group: id,
                    coordinator: group.coordinator?,
                    topics: Some(&*group.declared_topics).filter(|topics| !topics.is_empty()),
                };
                Some((query, result))
            })
            .unzip()
    }
}

fn set_commits(
    result: &mut GroupOffsets,
    coordinator: BrokerId,
    commits: Result<GroupCommits, Reason>,
) {
    result.at = clock::now();
    result.coordinator = commits.is_ok().then_some(coordinator);
    result.commits = commits.map(|commits| {
        result.other_topics = commits.excluded_topics;
        commits.topics
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_group_is_described_until_its_epoch_stops_changing() {
        let build_membership = |epoch| Membership {
            epoch,
            ..Membership::default()
        };
        let at_minute = |minute: i64| Time(minute * 60_000);
        let mut group = TrackedGroup::default();
        assert!(group.needs_epoch(at_minute(0)));
        group.set_membership(&build_membership(Some(4)), at_minute(0));
        group.set_membership(&build_membership(Some(6)), at_minute(6));
        group.set_membership(&build_membership(Some(6)), at_minute(15));
        assert!(group.needs_epoch(at_minute(15)));
        group.set_membership(&build_membership(None), at_minute(16));
        assert!(!group.needs_epoch(at_minute(16)));
    }
}
