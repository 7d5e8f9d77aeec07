//! The ids, states and totals of findings in the API.

use serde_json::Value;

use super::*;
use crate::harness::time::wait_until;

fn wait_for_state(kfresh: &Kfresh, id: &str, state: &str) {
    wait_until(&format!("the gap state {state}"), || {
        kfresh.get(&format!("/api/v1/findings/{id}")).json()["state"] == state
    });
}

#[test]
fn open_gap_stays_listed_with_its_id_until_it_closes() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 1);
    let keyless_topics: Vec<_> = (0..11)
        .map(|index| scenario.create_topic(&format!("keyless-{index}"), 1))
        .collect();
    let mut kfresh = configure_audit(&scenario).start();
    let version = (1 << 53) + 1;
    topic.send(build_events("first", [version - 2, version]));
    wait_for_audit(&kfresh, &topic, 2);
    let list_findings = |kfresh: &Kfresh, query: &str| -> Value {
        kfresh.get(&format!("/api/v1/findings?{query}")).json()
    };
    let gap = list_findings(&kfresh, "state=open")["items"][0].clone();
    let id = gap["id"].as_str().unwrap();
    assert_eq!(
        [&gap["expected_text"], &gap["seen_text"]],
        ["9007199254740992", "9007199254740993"]
    );

    // Each poll reports at most 20 findings of a kind for a topic.
    for round in 0..3 {
        for keyless in &keyless_topics {
            let payload = |n| json!({"caseId": format!("{round}-{n}"), "aggregateVersion": 1});
            keyless.send((0..100).map(|n| Record::keyless().json(payload(n))));
        }
        topic.send((0..400).flat_map(|n| build_events(&format!("{round}-{n}"), [1, 3])));
        kfresh.wait_for_polls(2);
    }
    wait_until("the totals", || {
        list_findings(&kfresh, "")["totals"] == json!({"sequence_gap": 1201, "null_key": 3300})
    });
    wait_for_state(&kfresh, id, "open");
    let open = list_findings(&kfresh, &format!("state=open&topic={topic}"));
    assert_eq!(open["kinds"], json!({"sequence_gap": 1000}));
    assert_eq!(open["totals"], json!({"sequence_gap": 1201}));
    let null_key = &list_findings(&kfresh, "kind=null_key")["items"][0];
    assert_eq!(null_key.get("state"), Some(&Value::Null));

    kfresh.restart();
    wait_for_state(&kfresh, id, "open");
    topic.send([build_event("first", version - 1)]);
    wait_for_state(&kfresh, id, "closed");
    assert_eq!(list_findings(&kfresh, "state=closed")["total"], 1);

    let absent = kfresh.get("/api/v1/findings/0123456789abcdef");
    assert_eq!(absent.status, 404);
    assert!(absent.text().contains("only open gaps and recent findings"));
    assert_eq!(kfresh.get("/api/v1/findings?state=shut").status, 400);
}
