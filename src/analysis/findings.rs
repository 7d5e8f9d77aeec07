//! The listed findings, and the count and latest time of each kind.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use crate::model::{ClockOffset, Finding, FindingKind, LastFinding, Name, Time};

/// The limit per topic, group and kind. It does not apply to gaps, which the audit lists.
const MAX_RECENT_PER_SERIES: usize = 50;

/// Above this total, the limit per series is lowered for all series, to a minimum of one.
const MAX_RECENT: usize = 5000;

/// A finding with a monotonic `at`, and the clock offset when it was added.
#[derive(Clone)]
struct Entry {
    finding: Arc<Finding>,
    clock_offset: ClockOffset,
}

impl Entry {
    /// Applies backward clock steps to `at`, but not forward steps. `at` may come from a record's
    /// timestamp, and advancing it would make an old finding alert again.
    fn get_wall_time(&self, current_offset: ClockOffset) -> Time {
        (self.clock_offset.min(current_offset)).to_wall_time(self.finding.at)
    }
}

/// The findings of one topic, group and kind.
struct Series {
    latest: Entry,
    count: u64,
    /// Newest first.
    recent: VecDeque<Entry>,
}

#[derive(Default)]
pub struct FindingStore {
    pub clock_offset: ClockOffset,
    series: BTreeMap<(Name, Option<Name>, FindingKind), Series>,
    /// The listed gaps, by topic.
    gaps: BTreeMap<Name, Vec<Entry>>,
    unreported: Vec<Arc<Finding>>,
}

impl FindingStore {
    pub fn extend(&mut self, findings: impl IntoIterator<Item = Finding>) {
        let unreported_count = self.unreported.len();
        for finding in findings {
            self.add_finding(Arc::new(finding.with_derived_fields()));
        }
        if self.unreported.len() > unreported_count {
            self.evict_from_longest_series();
        }
    }

    fn add_finding(&mut self, finding: Arc<Finding>) {
        let clock_offset = self.clock_offset;
        let entry = Entry {
            finding: finding.clone(),
            clock_offset,
        };
        let key = (finding.topic.clone(), finding.group.clone(), finding.kind);
        let series = self.series.entry(key).or_insert_with(|| Series {
            latest: entry.clone(),
            count: 0,
            recent: VecDeque::new(),
        });
        series.count += 1;
        if entry.get_wall_time(clock_offset) > series.latest.get_wall_time(clock_offset) {
            series.latest = entry.clone();
        }
        if finding.kind != FindingKind::SequenceGap {
            let recent = &mut series.recent;
            recent.retain(|other| other.finding.id != finding.id);
            let index = recent.partition_point(|other| other.finding.at > finding.at);
            recent.insert(index, entry);
            recent.truncate(MAX_RECENT_PER_SERIES);
        }
        self.unreported.push(finding);
    }

    fn evict_from_longest_series(&mut self) {
        let count_retained = |limit: usize| -> usize {
            let lengths = self.series.values().map(|series| series.recent.len());
            lengths.map(|length| length.min(limit)).sum()
        };
        let mut limits = (1..=MAX_RECENT_PER_SERIES).rev();
        let limit = limits.find(|&limit| count_retained(limit) <= MAX_RECENT);
        for series in self.series.values_mut() {
            series.recent.truncate(limit.unwrap_or(1));
        }
    }

    /// Replaces the listed gaps of `topic`.
    pub fn set_gaps(&mut self, topic: &Name, gaps: Vec<Finding>) {
        let previous = self.gaps.remove(topic).unwrap_or_default();
        let clock_offsets: HashMap<_, _> = (previous.iter())
            .map(|entry| (&entry.finding.id, entry.clock_offset))
            .collect();
        let build_entry = |gap: Finding| Entry {
            clock_offset: *clock_offsets.get(&gap.id).unwrap_or(&self.clock_offset),
            finding: Arc::new(gap),
        };
        let entries = gaps.into_iter().map(build_entry).collect();
        self.gaps.insert(topic.clone(), entries);
    }

    /// Evicts the gaps of topics that are no longer audited, since their state is unknown.
    pub fn retain_gaps(&mut self, is_audited: impl Fn(&Name) -> bool) {
        self.gaps.retain(|topic, _| is_audited(topic));
    }

    /// Evicts the findings whose topic or group no longer exists.
    pub fn retain(&mut self, exists: impl Fn(&Name, Option<&Name>) -> bool) {
        self.series
            .retain(|(topic, group, _), _| exists(topic, group.as_ref()));
        self.unreported
            .retain(|finding| exists(&finding.topic, finding.group.as_ref()));
        self.retain_gaps(|topic| exists(topic, None));
    }

    /// Returns the findings added since the previous call.
    pub fn take_unreported_findings(&mut self) -> Vec<Arc<Finding>> {
        std::mem::take(&mut self.unreported)
    }

    /// Returns the listed findings, newest first, with wall-clock times.
    pub fn list_recent_findings(&self) -> Vec<Arc<Finding>> {
        let convert_entry = |entry: &Entry| {
            let (mut finding, at) = (
                entry.finding.clone(),
                entry.get_wall_time(self.clock_offset),
            );
            if at != finding.at {
                Arc::make_mut(&mut finding).at = at;
            }
            finding
        };
        let recent = self.series.values().flat_map(|series| &series.recent);
        let entries = recent.chain(self.gaps.values().flatten());
        let mut findings: Vec<_> = entries.map(convert_entry).collect();
        findings.sort_by_key(|finding| Reverse((finding.at, finding.partition, finding.offset)));
        findings
    }

    /// Returns the count and the latest wall-clock time of the findings per topic, group and kind.
    pub fn list_latest_findings(&self) -> Vec<LastFinding> {
        let last_findings = self
            .series
            .iter()
            .map(|((topic, group, kind), series)| LastFinding {
                topic: topic.clone(),
                group: group.clone(),
                kind: *kind,
                at: series.latest.get_wall_time(self.clock_offset),
                count: series.count,
            });
        last_findings.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Offset;

    fn build_findings(topic: &str, kind: FindingKind, count: i64) -> Vec<Finding> {
        let build_finding = |index| Finding {
            offset: Some(Offset(index)),
            ..Finding::new(kind, Time(index), topic.into())
        };
        (0..count).map(build_finding).collect()
    }

    fn count_listed(store: &FindingStore, topic: &str, kind: FindingKind) -> usize {
        let findings = store.list_recent_findings().into_iter();
        (findings.filter(|finding| &*finding.topic == topic && finding.kind == kind)).count()
    }

    #[test]
    fn findings_of_many_topics_evict_only_from_the_longest_series() {
        let mut store = FindingStore::default();
        let gaps = build_findings("cases", FindingKind::SequenceGap, 70);
        store.set_gaps(&"cases".into(), gaps);
        store.extend(build_findings("cases", FindingKind::Duplicate, 3));
        for topic in 0..200 {
            store.extend(build_findings(&topic.to_string(), FindingKind::NullKey, 60));
        }
        assert_eq!(count_listed(&store, "cases", FindingKind::SequenceGap), 70);
        assert_eq!(count_listed(&store, "cases", FindingKind::Duplicate), 3);
        assert_eq!(count_listed(&store, "0", FindingKind::NullKey), 24);
        assert!(store.list_recent_findings().len() <= MAX_RECENT + 70);
        assert_eq!(store.list_latest_findings()[0].count, 60);
    }

    #[test]
    fn finding_with_listed_id_replaces_the_previous_one() {
        let mut store = FindingStore::default();
        for _ in 0..2 {
            store.extend(build_findings("cases", FindingKind::Duplicate, 3));
        }
        assert_eq!(count_listed(&store, "cases", FindingKind::Duplicate), 3);
    }

    #[test]
    fn gap_keeps_its_time_when_listed_again_after_forward_clock_step() {
        let mut store = FindingStore::default();
        for clock_offset in [0, 60_000] {
            store.clock_offset = ClockOffset(clock_offset);
            let gaps = build_findings("cases", FindingKind::SequenceGap, 1);
            store.set_gaps(&"cases".into(), gaps);
            assert_eq!(store.list_recent_findings()[0].at, Time(0));
        }
        store.retain_gaps(|_| false);
        assert!(store.list_recent_findings().is_empty());
    }
}
