//! The ids and states of listed gaps.

use std::time::Duration;

use super::*;
use crate::model::{Finding, GapState};

fn list_gaps(log: &mut Log) -> Vec<Finding> {
    log.auditor.flush_deferred_findings();
    log.auditor.take_changed_gaps().unwrap()
}

#[test]
fn gap_state_changes_under_the_same_id() {
    let mut log = Log::new();
    for entity in ["filled", "deleted", "old"] {
        log.add_versions(0, entity, &[1, 4]);
    }
    log.add_versions(0, "filled", &[2]);
    let open = list_gaps(&mut log);
    assert!(open.iter().all(|gap| gap.state == Some(GapState::Open)));
    assert_eq!(log.auditor.take_changed_gaps(), None);

    log.add_versions(0, "filled", &[3]);
    log.add_record(0, "deleted", "", Body::Tombstone);
    log.auditor.expire_gaps(log.now, Duration::ZERO);
    let states = [GapState::Closed, GapState::Expired, GapState::Expired];
    let set_state = |(gap, state)| Finding {
        state: Some(state),
        ..gap
    };
    let expected: Vec<_> = open.into_iter().zip(states).map(set_state).collect();
    assert_eq!(list_gaps(&mut log), expected);
    let mut reported = log.auditor.take_findings();
    reported.retain(|finding| finding.state.is_some());
    assert_eq!(reported, expected);
}

#[test]
fn oldest_and_newest_open_gaps_stay_listed_at_the_memory_limit() {
    let mut log = Log::new();
    log.auditor.limit_memory(4 << 20);
    log.add_versions(0, "first", &[1, 3]);
    let first = list_gaps(&mut log).remove(0);
    (0..20_000).for_each(|n| log.add_versions(0, "a", &[2 * n]));
    let gaps = list_gaps(&mut log);
    assert_eq!((gaps.len(), &gaps[0]), (1200, &first));
    assert_eq!(gaps[1199].seen, Some(39_998));
    assert_eq!(log.get_totals().gaps, 20_000);
}

#[test]
fn id_is_independent_of_key_secret_and_arrival_time() {
    let version = (1 << 53) + 1;
    let mut other = Log::new();
    (other.auditor.hasher, other.now) = (KeyHasher::new(b"other"), Time(5));
    let [first, second] = [Log::new(), other].map(|mut log| {
        log.add_versions(0, "a", &[version - 3, version]);
        log.add_versions(1, "b", &[version - 3, version]);
        list_gaps(&mut log)
    });
    assert_eq!(first[0].id, second[0].id);
    assert_ne!(first[0].id, first[1].id);
    assert_eq!(first[0].seen_text.as_deref(), Some("9007199254740993"));
    assert_eq!(first[0].expected_text.as_deref(), Some("9007199254740991"));
}
