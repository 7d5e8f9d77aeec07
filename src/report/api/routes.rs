//! The table of routes, from which the server and the OpenAPI description are built.

use std::sync::LazyLock;

use super::query::{Query, Sort};
use super::route::Route;
use super::{findings, groups, history, keys, owners, pipelines, problems, topics, violations};
use crate::model::Snapshot;

const GROUP_PARAMETERS: &[&str] = &["q", "topic", "owner", "status", "trend", "limit", "offset"];

pub static ROUTES: LazyLock<Vec<Route>> = LazyLock::new(|| {
    vec![
        Route::for_clusters("clusters", "The state and counts of each cluster"),
        Route::for_page("groups", "A page of groups", groups::list_groups).with_parameters(&[
            "q", "topic", "owner", "status", "late", "sort", "trend", "limit", "offset",
        ]),
        Route::for_document(
            "groups/{id}",
            "One group, with a page of its partitions, which `q` and `status` filter",
            find_group,
        )
        .with_parameters(GROUP_PARAMETERS),
        Route::for_document(
            "group",
            "One group, also for an id that a path cannot contain, such as `..`",
            find_group,
        )
        .with_required_parameter("id")
        .with_parameters(GROUP_PARAMETERS),
        Route::for_document("history", "A group's last 24 hours", |snapshot, query| {
            let id = query.group.as_deref().unwrap_or_default();
            history::get_history(snapshot, id, query)
                .ok_or_else(|| groups::format_group_not_found(id, query))
        })
        .with_required_parameter("group")
        .with_parameters(&["topic", "owner"]),
        Route::for_page("owners", "A page of owners, by name", owners::list_owners)
            .with_parameters(&["q", "limit", "offset"]),
        Route::for_page(
            "problems",
            "A page of what is wrong now. A filter also keeps the problems that explain a match",
            problems::list_problems,
        )
        .with_parameters(&[
            "q", "owner", "topic", "group", "status", "late", "limit", "offset",
        ]),
        Route::for_page(
            "violations",
            "A page of policy violations",
            violations::list_violations,
        )
        .with_parameters(&["q", "owner", "topic", "group", "rule", "limit", "offset"]),
        Route::for_document("violations/{id}", "One violation", |snapshot, query| {
            let id = get_id(query);
            violations::get_violation(snapshot, id)
                .ok_or_else(|| format!("no violation has the id {id:?}; it may be resolved"))
        }),
        Route::for_document(
            "keys",
            "The report of `kfresh keys` for the window, without a prediction",
            |snapshot, query| {
                keys::get_keys_report(snapshot, query.topic.as_deref().unwrap_or_default())
            },
        )
        .with_required_parameter("topic"),
        Route::for_page(
            "topics",
            "A page of topics. `status` and `late` select those with such a group",
            topics::list_topics,
        )
        .with_parameters(&["q", "owner", "status", "late", "sort", "limit", "offset"])
        .with_sort_orders(&[Sort::Worst, Sort::Name]),
        Route::for_document(
            "topics/{name}",
            "One topic, with a page of its partitions",
            |snapshot, query| {
                let name = get_id(query);
                topics::get_topic(snapshot, name, query)
                    .ok_or_else(|| format!("kfresh sees no topic {name:?}"))
            },
        )
        .with_parameters(&["limit", "offset"]),
        Route::for_page(
            "pipelines",
            "A page of pipelines, worst first",
            pipelines::list_pipelines,
        )
        .with_parameters(&[
            "q", "group", "topic", "owner", "status", "late", "limit", "offset",
        ]),
        Route::for_document("findings", "A page of findings", |snapshot, query| {
            Ok(findings::list_findings(snapshot, query))
        })
        .with_parameters(&[
            "q", "kind", "state", "latest", "topic", "group", "owner", "limit", "offset",
        ]),
        Route::for_document("findings/{id}", "One finding", |snapshot, query| {
            findings::get_finding(snapshot, get_id(query))
        }),
    ]
});

fn get_id(query: &Query) -> &str {
    query.id.as_deref().unwrap_or_default()
}

fn find_group(snapshot: &Snapshot, query: &Query) -> Result<groups::Group, String> {
    let id = get_id(query);
    groups::get_group(snapshot, id, query).ok_or_else(|| groups::format_group_not_found(id, query))
}
