use super::*;
use crate::analysis::diagnosis::tests::{build_healthy_group, build_late_group};
use crate::model::diagnosis::Symptom;
use crate::model::{GroupSnapshot, Partition, Reason, Snapshot, Status};

fn with_id(id: &str, group: GroupSnapshot) -> GroupSnapshot {
    GroupSnapshot {
        id: id.into(),
        ..group
    }
}

fn build_snapshot() -> Snapshot {
    let mut abandoned = build_late_group(1, &[0], Symptom::NoMembers, None);
    abandoned.subscriptions[0].abandoned = true;
    let groups = vec![
        with_id("abandoned", abandoned),
        build_healthy_group("Fine", 1),
        with_id(
            "slow",
            build_late_group(1, &[0], Symptom::Overloaded, Some(1.0)),
        ),
        with_id(
            "stuck",
            build_late_group(300, &[250], Symptom::NoCommits, None),
        ),
    ];
    let mut snapshot = Snapshot {
        groups,
        ..Snapshot::default()
    };
    snapshot.groups.sort_by(|a, b| a.id.cmp(&b.id));
    snapshot
}

fn list_group_ids(query: Query) -> (usize, Vec<String>) {
    let page = list_groups(&build_snapshot(), &query);
    (
        page.total,
        page.items
            .iter()
            .map(|group| group.id.to_string())
            .collect(),
    )
}

#[test]
fn groups_sort_by_severity_with_abandoned_last() {
    let (_, actual) = list_group_ids(Query::default());
    assert_eq!(actual, ["stuck", "slow", "Fine", "abandoned"]);
    let counts = get_cluster(&build_snapshot()).counts;
    assert_eq!(
        (counts.groups, counts.late_groups, counts.abandoned_groups),
        (4, 2, 1)
    );
}

#[test]
fn page_total_counts_all_matches() {
    let second = Query {
        offset: 1,
        limit: Some(1),
        late: Some(true),
        ..Query::default()
    };
    assert_eq!(list_group_ids(second), (2, vec!["slow".to_owned()]));
    assert_eq!(
        list_group_ids(Query {
            offset: usize::MAX,
            ..Query::default()
        }),
        (4, Vec::new())
    );
}

#[test]
fn search_matches_all_words_case_insensitively() {
    let search = |q: &str| {
        let (_, actual) = list_group_ids(Query {
            q: q.into(),
            ..Query::default()
        });
        actual
    };
    assert_eq!(search(" ORDERS  fine"), ["Fine"]);
    assert_eq!(search("stalled"), ["stuck"]);
    assert!(search("fine stalled").is_empty());
}

#[test]
fn partitions_sort_by_severity_before_pagination() {
    let page = get_group(&build_snapshot(), "stuck", &Query::default())
        .unwrap()
        .partitions;
    assert_eq!((page.total, page.items.len()), (300, 100));
    assert_eq!(page.items[0].partition, Partition(250));
}

#[test]
fn unmeasured_topic_makes_group_lag_unknown() {
    let mut group = build_healthy_group("two-topics", 1);
    let mut unmeasured = group.subscriptions[0].clone();
    (unmeasured.topic, unmeasured.status, unmeasured.unmeasured) =
        (Some("refunds".into()), Status::Unknown, 1);
    (
        unmeasured.max_lag,
        unmeasured.total_lag,
        unmeasured.max_lag_seconds,
    ) = (None, None, None);
    std::sync::Arc::make_mut(&mut unmeasured.partitions)[0].reason = Some(Reason::NoLeader);
    group.subscriptions.push(unmeasured);
    let snapshot = Snapshot {
        groups: vec![group],
        ..Snapshot::default()
    };
    let row = &list_groups(&snapshot, &Query::default()).items[0];
    assert_eq!(
        (row.status, row.lag_seconds, row.total_lag),
        (Status::Unknown, None, None)
    );
    assert!(row.summary.as_ref().unwrap().contains("no leader"));
    let one_topic = Query {
        topic: Some("orders".into()),
        ..Query::default()
    };
    assert_eq!(
        list_groups(&snapshot, &one_topic).items[0].lag_seconds,
        Some(0.0)
    );
}
