//! The events of one group, with a separate limit for each kind.

use crate::model::diagnosis::LateCause;
use crate::model::{Name, Time, labelled};

const MAX_EVENTS_PER_KIND: usize = 16;
/// A summary may contain a client id, which can be 32 KB long.
const MAX_SUMMARY_BYTES: usize = 300;

labelled! {
    /// `late` is recorded when a group becomes late on a topic, and when the cause changes.
    pub enum TimelineEventKind {
        Late = "late",
        Recovered = "recovered",
        Joined = "joined",
        Left = "left",
        Rewind = "rewind",
        Expired = "expired",
        Resize = "resize",
        Truncation = "truncation",
    }
}

#[derive(Debug, Clone)]
pub struct TimelineEvent {
    pub at: Time,
    pub kind: TimelineEventKind,
    /// `None` for an event of the whole group.
    pub topic: Option<Name>,
    pub cause: Option<LateCause>,
    pub summary: String,
}

#[derive(Debug, Default)]
pub struct Timeline {
    /// Oldest first.
    pub events: Vec<TimelineEvent>,
    /// The number of events evicted by `MAX_EVENTS_PER_KIND`.
    pub dropped_count: u64,
}

impl Timeline {
    pub fn add_event(&mut self, mut event: TimelineEvent) {
        if event.summary.len() > MAX_SUMMARY_BYTES {
            let length = event.summary.floor_char_boundary(MAX_SUMMARY_BYTES);
            event.summary.replace_range(length.., "…");
        }
        event.summary.shrink_to_fit();
        let same_kind = self.events.iter().enumerate().rev();
        let mut same_kind = same_kind.filter(|(_, other)| other.kind == event.kind);
        if let Some((oldest_index, _)) = same_kind.nth(MAX_EVENTS_PER_KIND - 1) {
            self.events.remove(oldest_index);
            self.dropped_count += 1;
        }
        let index = self.events.partition_point(|other| other.at <= event.at);
        self.events.reserve_exact(1);
        self.events.insert(index, event);
    }

    pub fn evict_events_before(&mut self, time: Time) {
        if self.events.first().is_some_and(|oldest| oldest.at < time) {
            self.events.retain(|event| event.at >= time);
            self.events.shrink_to_fit();
        }
    }
}
