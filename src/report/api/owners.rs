//! The API representation of owners.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::query::{Page, Query};
use crate::analysis::problems::list_problems;
use crate::model::{Name, Snapshot};

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Owner {
    #[schema(value_type = String)]
    name: Name,
    /// The number of groups with a topic of this owner.
    groups: usize,
    /// The number of groups that are late on a topic of this owner.
    late_groups: usize,
    topics: usize,
    /// Excludes the problems of others that explain this owner's.
    problems: usize,
}

/// The owners are sorted by name.
pub fn list_owners(snapshot: &Snapshot, query: &Query) -> Page<Owner> {
    let mut owners = BTreeMap::<&Name, Owner>::new();
    for group in &snapshot.groups {
        let mut is_late_by_owner = BTreeMap::<&Name, bool>::new();
        if group.subscriptions.is_empty() {
            is_late_by_owner.insert(&group.routing.owner, false);
        }
        for subscription in &group.subscriptions {
            let is_late = is_late_by_owner.entry(&subscription.routing.owner);
            *is_late.or_default() |= subscription.late && !subscription.abandoned;
        }
        for (name, is_late) in is_late_by_owner {
            let owner = owners.entry(name).or_default();
            owner.groups += 1;
            owner.late_groups += usize::from(is_late);
        }
    }
    for topic in &snapshot.topics {
        owners.entry(&topic.routing.owner).or_default().topics += 1;
    }
    for name in list_problems(snapshot).iter().filter_map(|item| item.owner) {
        owners.entry(name).or_default().problems += 1;
    }
    let matches_search = query.build_matcher();
    let matching = owners
        .into_iter()
        .filter(|(name, _)| matches_search(&[name]));
    query.build_page(matching.collect(), |(name, owner)| Owner {
        name: name.clone(),
        ..owner
    })
}
