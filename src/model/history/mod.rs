//! The last 24 hours of each group: downsampled freshness and lag, and a timeline of events.

mod series;
mod timeline;
mod trend;

use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

use foldhash::HashMap;

pub use series::{Sample, Series, iter_intervals};
pub use timeline::{Timeline, TimelineEvent, TimelineEventKind};
pub use trend::Trend;

use super::Name;
use super::diagnosis::LateCause;

pub const HISTORY_DURATION: Duration = Duration::from_secs(24 * 3600);

/// The histories by group id. Snapshots share it with the engine, so it is never copied, and it may
/// be newer than a snapshot.
#[derive(Debug, Clone, Default)]
pub struct HistoryStore(Arc<RwLock<HashMap<Name, GroupHistory>>>);

impl HistoryStore {
    pub fn lock_for_read(&self) -> RwLockReadGuard<'_, HashMap<Name, GroupHistory>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn lock_for_write(&self) -> RwLockWriteGuard<'_, HashMap<Name, GroupHistory>> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug, Default)]
pub struct GroupHistory {
    /// Sorted by topic.
    pub subscriptions: Vec<SubscriptionHistory>,
    pub timeline: Timeline,
}

#[derive(Debug, Default)]
pub struct SubscriptionHistory {
    pub topic: Option<Name>,
    pub series: Series,
    pub lateness: Lateness,
}

/// The latest known state of a subscription. An unknown status does not change it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Lateness {
    #[default]
    Unobserved,
    OnTime,
    Late(LateCause),
}
