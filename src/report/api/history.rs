//! The API representation of a group's history.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::query::Query;
use crate::analysis::group_rollup::GroupRollup;
use crate::model::diagnosis::LateCause;
use crate::model::history::{Sample, Series, TimelineEventKind, iter_intervals};
use crate::model::{ClockOffset, Name, Snapshot, Time};

/// A group's last 24 hours, or the time since kfresh first observed it.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct History {
    /// Consecutive intervals, oldest first: 1 minute long, 5 after an hour, and 15 after 6 hours.
    pub points: Vec<HistoryPoint>,
    /// The latest 16 events of each kind, oldest first.
    pub events: Vec<HistoryEvent>,
    /// The number of the group's events that this limit has evicted since start-up.
    pub dropped_events: u64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct HistoryPoint {
    /// The start of the interval.
    pub at: Time,
    /// The peak age in the interval.
    pub seconds: Option<f32>,
    /// The peak total lag in the interval. For several topics, the sum of their peaks.
    pub lag: Option<i64>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct HistoryEvent {
    pub at: Time,
    pub kind: TimelineEventKind,
    /// `None` for an event of the whole group.
    #[schema(value_type = Option<String>)]
    pub topic: Option<Name>,
    /// `None` unless `kind` is `late`.
    pub cause: Option<LateCause>,
    pub summary: String,
}

/// `None` if group `id` does not exist or does not match `query.topic` and `query.owner`.
pub fn get_history(snapshot: &Snapshot, id: &str, query: &Query) -> Option<History> {
    let group = snapshot.find_group(id)?;
    let rollup = GroupRollup::new(group, query.topic.as_deref(), query.owner.as_deref());
    if !rollup.matches_filters() {
        return None;
    }
    let histories = snapshot.history.lock_for_read();
    let Some(history) = histories.get(id) else {
        return Some(History::default());
    };
    let is_unfiltered = query.topic.is_none() && query.owner.is_none();
    let is_selected = |topic: &Option<Name>| {
        let subscription = group.find_subscription(topic.as_deref());
        is_unfiltered || subscription.is_some_and(|subscription| rollup.includes(subscription))
    };
    let series: Vec<_> = (history.subscriptions.iter())
        .filter(|subscription| is_selected(&subscription.topic))
        .map(|subscription| &subscription.series)
        .collect();
    let events = (history.timeline.events.iter())
        .filter(|event| event.topic.is_none() || is_selected(&event.topic))
        .map(|event| HistoryEvent {
            at: snapshot.clock_offset.to_wall_time(event.at),
            kind: event.kind,
            topic: event.topic.clone(),
            cause: event.cause,
            summary: event.summary.clone(),
        });
    Some(History {
        points: build_points(&series, snapshot.clock_offset).unwrap_or_default(),
        events: events.collect(),
        dropped_events: history.timeline.dropped_count,
    })
}

/// `None` if there is no sample.
fn build_points(all_series: &[&Series], clock_offset: ClockOffset) -> Option<Vec<HistoryPoint>> {
    let iter_series = || all_series.iter().copied();
    let start = iter_series().filter_map(Series::get_start_time).min()?;
    let latest = iter_series().filter_map(Series::get_latest_time).max()?;
    let points = iter_intervals(start, latest).map(|interval| {
        let peaks = iter_series().filter_map(|series| series.find_peak(interval));
        let total = (peaks.reduce(Sample::add_subscription)).unwrap_or(Sample::UNKNOWN);
        HistoryPoint {
            at: clock_offset.to_wall_time(interval.0),
            seconds: total.get_seconds(),
            lag: total.get_lag(),
        }
    });
    Some(points.collect())
}
