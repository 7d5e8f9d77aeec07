//! The API representation of recent findings and events.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::query::{Page, Query, matches_filter};
use crate::model::{Finding, FindingKind, Name, Snapshot, TopicSnapshot};

#[derive(Debug, Serialize, ToSchema)]
pub struct Findings {
    /// The page of findings, newest first.
    #[serde(flatten)]
    pub page: Page<Arc<Finding>>,
    /// The count of listed findings per kind, with every filter applied except `kind` and `latest`.
    pub kinds: BTreeMap<FindingKind, usize>,
    /// The occurrences per kind since start-up, listed or not. `q`, `kind` and `state` do not apply.
    pub totals: BTreeMap<FindingKind, u64>,
}

pub fn list_findings(snapshot: &Snapshot, query: &Query) -> Findings {
    let matches_search = query.build_matcher();
    let matching = snapshot.findings.iter().filter(|finding| {
        let group = finding.group.as_deref();
        let hash = finding.key_hash.map(String::from);
        let texts = [
            group,
            finding.event_type.as_deref(),
            hash.as_deref(),
            finding.detail.as_deref(),
        ];
        let [group_text, event_type, hash, detail] = texts.map(Option::unwrap_or_default);
        matches_source(snapshot, query, &finding.topic, group)
            && matches_filter(query.state.map(Some), finding.state)
            && matches_search(&[
                finding.kind.as_str(),
                &finding.topic,
                group_text,
                event_type,
                hash,
                detail,
            ])
    });
    let mut kinds = BTreeMap::new();
    let counted = matching.inspect(|finding| *kinds.entry(finding.kind).or_default() += 1);
    let mut listed_series = BTreeSet::new();
    let page = query.build_page(
        counted
            .filter(|finding| matches_filter(query.kind, finding.kind))
            .filter(|&finding| {
                let state = finding.state.map(|state| state.as_str());
                !query.latest
                    || listed_series.insert((finding.kind, state, &finding.topic, &finding.group))
            })
            .collect(),
        Arc::clone,
    );
    let totals = count_totals(snapshot, query);
    Findings {
        page,
        kinds,
        totals,
    }
}

pub fn get_finding(snapshot: &Snapshot, id: &str) -> Result<Finding, String> {
    let finding = snapshot.findings.iter().find(|finding| finding.id == id);
    finding
        .map(|finding| Finding::clone(finding))
        .ok_or_else(|| {
            format!("kfresh lists no finding {id:?}; it keeps only open gaps and recent findings")
        })
}

fn matches_source(snapshot: &Snapshot, query: &Query, topic: &Name, group: Option<&str>) -> bool {
    matches_filter(query.topic.as_deref(), topic)
        && matches_filter(query.group.as_deref().map(Some), group)
        && query.owner.as_deref().is_none_or(|owner| {
            let routing = snapshot.find_routing(topic, group);
            routing.is_some_and(|routing| *routing.owner == *owner)
        })
}

fn count_totals(snapshot: &Snapshot, query: &Query) -> BTreeMap<FindingKind, u64> {
    let mut totals = BTreeMap::new();
    for series in &snapshot.last_findings {
        if matches_source(snapshot, query, &series.topic, series.group.as_deref()) {
            let topic = snapshot.find_topic(&series.topic);
            let counter = topic.and_then(|topic| get_topic_counter(topic, series.kind));
            // A policy reload can reset `counter` while its findings stay listed.
            *totals.entry(series.kind).or_default() += series.count.max(counter.unwrap_or(0));
        }
    }
    totals
}

/// Returns the counter of `kind`, for the kinds of which only some occurrences are reported.
fn get_topic_counter(topic: &TopicSnapshot, kind: FindingKind) -> Option<u64> {
    let Some(audit) = &topic.audit else {
        return match kind {
            FindingKind::NullKey => topic.traffic.null_keys,
            FindingKind::BlankKey => topic.traffic.blank_keys,
            FindingKind::KeySplit => topic.traffic.split_keys,
            _ => None,
        };
    };
    let counts = audit.sum_counts();
    Some(match kind {
        FindingKind::SequenceGap => counts.gaps,
        FindingKind::GapClosed => audit.closed_gaps,
        FindingKind::OutOfOrder => counts.out_of_order,
        FindingKind::Duplicate => counts.duplicates,
        FindingKind::InvalidTransition => counts.invalid_transitions,
        FindingKind::NullKey => counts.null_keys,
        FindingKind::BlankKey => counts.blank_keys,
        FindingKind::KeyMismatch => counts.key_mismatches,
        FindingKind::KeySplit => audit.split_keys,
        _ => return None,
    })
}
