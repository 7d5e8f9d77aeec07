//! Partition count changes: which keys moved, and which groups may consume them out of order.

use super::hot_partitions::{SIGNIFICANCE_THRESHOLD, compute_log_likelihood_ratio};
use super::partitioner::{HASH_PARTITIONERS, ObservedKey};
use super::sketch::BottomKSketch;
use crate::model::keys::{PartitionHashes, Partitioner, ResizeSnapshot};
use crate::model::{AgeMethod, GroupPartitionSnapshot, Name, Offset, Partition, Snapshot, Time};
use crate::support::format::{format_count, format_percent};

/// A previous partition count must match 90% of up to this many misplaced keys.
const MAX_MISPLACED_KEYS: usize = 64;

/// The number of earlier resizes that are retained.
const MAX_EARLIER_RESIZES: usize = 3;

pub struct Resize {
    pub from: u32,
    pub to: u32,
    /// The time of the resize, or `None` if it was inferred from keys.
    pub at: Option<Time>,
    /// For each old partition, the offset after the last record partitioned with count `from`.
    boundary: Vec<Offset>,
    /// The resizes before this one, oldest first.
    earlier: Vec<Resize>,
}

impl Resize {
    /// `high_watermarks` are those of the old partitions when the resize was observed.
    pub fn from_observation(
        high_watermarks: Vec<Offset>,
        to: u32,
        at: Time,
        previous: Option<Self>,
    ) -> Self {
        let mut earlier = Vec::new();
        if let Some(mut previous) = previous {
            earlier = std::mem::take(&mut previous.earlier);
            earlier.push(previous);
        }
        if earlier.len() > MAX_EARLIER_RESIZES {
            // Merges the two oldest, so that the original partition count is retained.
            let oldest = earlier.remove(0);
            earlier[0].from = oldest.from;
        }
        Self {
            from: high_watermarks.len() as u32,
            to,
            at: Some(at),
            boundary: high_watermarks,
            earlier,
        }
    }

    /// Iterates over the partition counts before `to`, oldest first.
    pub fn iter_previous_counts(&self) -> impl Iterator<Item = u32> {
        self.earlier.iter().chain([self]).map(|resize| resize.from)
    }

    /// Searches for a partition count below `to` that matches the misplaced keys.
    pub fn infer_resize_from_keys(observed: &[ObservedKey], to: u32) -> Option<Self> {
        let from = HASH_PARTITIONERS.into_iter().find_map(|hash| {
            let misplaced = observed
                .iter()
                .filter(|key| !key.matches_partitioner(hash, &[to]));
            let misplaced: Vec<_> = misplaced.take(MAX_MISPLACED_KEYS).collect();
            let (draws, allowed) = (misplaced.len() as f64, misplaced.len() / 10);
            // The threshold is raised: each sample tests many counts, and a false positive
            // persists.
            let threshold = 1.5 * SIGNIFICANCE_THRESHOLD + f64::from(to).ln();
            (2..to).find(|&from| {
                let unexplained = misplaced
                    .iter()
                    .filter(|key| !key.matches_partitioner(hash, &[from]));
                let unexplained = unexplained.take(allowed + 1).count();
                let explained = 1.0 - unexplained as f64 / draws;
                unexplained <= allowed
                    && compute_log_likelihood_ratio(draws, explained, 1.0 / f64::from(from))
                        > threshold
            })
        })?;
        Some(Self {
            from,
            to,
            at: None,
            boundary: vec![Offset(0); from as usize],
            earlier: Vec::new(),
        })
    }

    /// Producers use the old count until they refresh their metadata, which takes minutes.
    pub fn extend_boundary(&mut self, sketch: &BottomKSketch, partitioner: Partitioner) {
        for entry in sketch.iter_recent_entries() {
            for location in entry.iter_locations() {
                let observed = ObservedKey(entry.partition_hashes, location.partition);
                if observed.matches_partitioner(partitioner, &[self.from])
                    && !observed.matches_partitioner(partitioner, &[self.to])
                {
                    let boundary = &mut self.boundary[location.partition.as_index()];
                    *boundary = (location.offset + 1).max(*boundary);
                }
            }
        }
    }

    /// Whether the resize moved `key` between partitions `a` and `b`.
    pub fn is_split_cause(&self, key: PartitionHashes, [a, b]: [Partition; 2]) -> bool {
        HASH_PARTITIONERS.into_iter().any(|hash| {
            [a, b].into_iter().all(|partition| {
                let mut counts = self.iter_previous_counts().chain([self.to]);
                counts.any(|count| key.compute_partition(hash, count) == Some(partition))
            })
        })
    }

    /// Describes the change since the earliest resize that satisfies `is_recent` or puts a group at
    /// risk. `None` if there is none. `compute_moved_ratio` takes two partition counts, and returns
    /// `None` for a topic without keys.
    pub fn build_snapshot(
        &self,
        topic: &str,
        snapshot: &Snapshot,
        is_recent: impl Fn(Option<Time>) -> bool,
        compute_moved_ratio: impl Fn(u32, u32) -> Option<f64>,
    ) -> Option<ResizeSnapshot> {
        let is_relevant = |resize: &&Self| {
            is_recent(resize.at)
                || (!resize.list_groups_at_risk(topic, snapshot).is_empty()
                    && compute_moved_ratio(resize.from, self.to) > Some(0.0))
        };
        let from = self.earlier.iter().chain([self]).find(is_relevant)?.from;
        let moved_ratio = compute_moved_ratio(from, self.to);
        let unread = match moved_ratio {
            Some(ratio) if ratio > 0.0 => self.list_groups_at_risk(topic, snapshot),
            _ => Vec::new(),
        };
        let (risk, remedy) = describe_risk(moved_ratio, unread.len());
        Some(ResizeSnapshot {
            from,
            to: self.to,
            at: self.at,
            moved_share: moved_ratio.unwrap_or(0.0),
            unread,
            risk,
            remedy: remedy.into(),
        })
    }

    /// Lists the groups with uncommitted offsets below `boundary`, each with the offset count.
    /// Share groups have no order, and abandoned groups consume nothing.
    fn list_groups_at_risk(&self, topic: &str, snapshot: &Snapshot) -> Vec<(Name, i64)> {
        let count_at_risk = |state: &GroupPartitionSnapshot| {
            let after = state.high_watermark? - *self.boundary.get(state.partition.as_index())?;
            let drained = state
                .age
                .is_some_and(|age| age.method == AgeMethod::Drained);
            // Uses the lag, not the committed offset, because expired records cannot be consumed.
            (!drained).then_some((state.lag? - after.max(0)).max(0))
        };
        let groups = snapshot.groups.iter().filter_map(|group| {
            let subscription = (group.find_subscription(Some(topic)))
                .filter(|subscription| !subscription.abandoned && !group.is_share_group())?;
            let offsets: i64 = subscription
                .partitions
                .iter()
                .filter_map(count_at_risk)
                .sum();
            (offsets > 0).then(|| (group.id.clone(), offsets))
        });
        groups.collect()
    }
}

/// Returns the risk and the remedy. `moved_ratio` is `None` for a topic without keys.
fn describe_risk(moved_ratio: Option<f64>, group_count: usize) -> (String, &'static str) {
    match (moved_ratio, group_count) {
        (None, _) => (
            "The records have no keys, so no order is at risk.".into(),
            "No action is needed.",
        ),
        (Some(_), 0) => (
            "No group is known to have records from before the resize unread.".into(),
            "Check that nothing else relies on a key staying on its partition, such as a stream \
             join or compaction.",
        ),
        (Some(ratio), _) => (
            format!(
                "About {} of any keys moved, so {} with older records unread can consume a key's \
                 newer record first.",
                format_percent(ratio),
                format_count(group_count, "group")
            ),
            "If order matters, pause the producers until those groups have consumed the records \
             from before the resize, and check what they consumed meanwhile.",
        ),
    }
}

/// The fraction of keys that change partition when the count changes from `from` to `to`.
pub fn compute_moved_ratio(
    sketch: &BottomKSketch,
    partitioner: Option<Partitioner>,
    from: u32,
    to: u32,
) -> f64 {
    let keys = sketch.iter_recent_entries().count();
    match partitioner {
        // A complete sketch gives the exact ratio, which matters when there are few keys.
        Some(hash) if sketch.is_complete() && keys > 0 => {
            let is_moved = |key: PartitionHashes| {
                key.compute_partition(hash, from) != key.compute_partition(hash, to)
            };
            sketch
                .iter_recent_entries()
                .filter(|entry| is_moved(entry.partition_hashes))
                .count() as f64
                / keys as f64
        }
        // Of every lcm(from, to) hash values, min(from, to) have equal remainders.
        _ => 1.0 - f64::from(compute_gcd(from, to)) / f64::from(from.max(to)),
    }
}

fn compute_gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { compute_gcd(b, a % b) }
}
