//! Aggregates a group's subscriptions, and orders them by severity.

use std::cmp::Reverse;

use crate::model::diagnosis::Diagnosis;

use crate::model::{AlertRouting, GroupSnapshot, Status, SubscriptionSnapshot};

/// Returns a sort key. For progressing statuses, age takes precedence over status. Age is truncated
/// to whole seconds, so that jitter does not reorder a list at each poll.
pub fn build_severity_key(
    abandoned: bool,
    late: bool,
    status: Status,
    seconds: Option<f64>,
) -> impl Ord {
    let rank = status.get_severity_rank();
    let stuck_rank = (!status.is_progressing()).then_some(rank);
    (
        !abandoned,
        late,
        stuck_rank,
        seconds.map(|seconds| seconds as u64),
        rank,
    )
}

pub fn build_subscription_severity_key(subscription: &SubscriptionSnapshot) -> impl Ord + use<> {
    build_severity_key(
        subscription.abandoned,
        subscription.late,
        subscription.status,
        subscription.max_lag_seconds,
    )
}

/// The aggregate of a group's subscriptions, optionally restricted to `topic` and `owner`.
#[derive(Clone, Copy)]
pub struct GroupRollup<'a> {
    pub group: &'a GroupSnapshot,
    topic: Option<&'a str>,
    owner: Option<&'a str>,
    pub worst: Option<&'a SubscriptionSnapshot>,
}

impl<'a> GroupRollup<'a> {
    pub fn new(group: &'a GroupSnapshot, topic: Option<&'a str>, owner: Option<&'a str>) -> Self {
        let mut rollup = Self {
            group,
            topic,
            owner,
            worst: None,
        };
        rollup.worst = rollup
            .iter_subscriptions()
            .min_by_key(|subscription| Reverse(build_subscription_severity_key(subscription)));
        rollup
    }

    pub fn iter_subscriptions(
        &self,
    ) -> impl Iterator<Item = &'a SubscriptionSnapshot> + Clone + use<'a> {
        let rollup = *self;
        (self.group.subscriptions.iter()).filter(move |subscription| rollup.includes(subscription))
    }

    pub fn includes(&self, subscription: &SubscriptionSnapshot) -> bool {
        (self.topic).is_none_or(|topic| subscription.get_topic_label() == topic)
            && (self.owner).is_none_or(|owner| *subscription.routing.owner == *owner)
    }

    /// True if a subscription matches `topic` and `owner`. A group without subscriptions matches
    /// by its own owner.
    pub fn matches_filters(&self) -> bool {
        self.worst.is_some()
            || (self.group.subscriptions.is_empty()
                && self.topic.is_none()
                && (self.owner).is_none_or(|owner| *self.group.routing.owner == *owner))
    }

    pub fn get_status(&self) -> Status {
        let default_status = if self.group.error.is_some() {
            Status::Unknown
        } else {
            Status::Ok
        };
        self.worst.map_or(default_status, |worst| worst.status)
    }

    pub fn is_late(&self) -> bool {
        self.worst
            .is_some_and(|worst| worst.late && !worst.abandoned)
    }

    pub fn is_abandoned(&self) -> bool {
        self.worst.is_some_and(|worst| worst.abandoned)
    }

    pub fn get_severity_key(&self) -> impl Ord + use<> {
        build_severity_key(
            self.is_abandoned(),
            self.is_late(),
            self.get_status(),
            self.worst.and_then(|worst| worst.max_lag_seconds),
        )
    }

    pub fn get_routing(&self) -> &'a AlertRouting {
        self.worst
            .map_or(&self.group.routing, |worst| &worst.routing)
    }

    pub fn get_diagnosis(&self) -> Option<&'a Diagnosis> {
        self.worst?.diagnosis.as_ref()
    }

    pub fn get_lag_seconds(&self) -> Option<f64> {
        self.combine_values(|subscription| subscription.max_lag_seconds, f64::max)
    }

    pub fn get_total_lag(&self) -> Option<i64> {
        self.combine_values(|subscription| subscription.total_lag, i64::saturating_add)
    }

    pub fn get_max_lag(&self) -> Option<i64> {
        self.combine_values(|subscription| subscription.max_lag, i64::max)
    }

    /// Reduces the known values with `combine`. Returns `None` instead of 0 if any value is
    /// unknown.
    fn combine_values<T: Default + PartialEq>(
        &self,
        get_value: impl Fn(&SubscriptionSnapshot) -> Option<T> + Clone,
        combine: impl Fn(T, T) -> T,
    ) -> Option<T> {
        let mut values = self.iter_subscriptions().map(get_value);
        let combined = values.clone().flatten().reduce(combine)?;
        (combined != T::default() || values.all(|value| value.is_some())).then_some(combined)
    }
}
