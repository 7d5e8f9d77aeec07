//! Log positions of several fields.

use super::*;

#[test]
fn binlog_rotation_is_in_order_and_earlier_file_is_not() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("customers", 1);
    let build_change = |(file, position, row): (&str, i64, i32)| {
        let source = json!({"file": format!("mysql-bin.{file}"), "pos": position, "row": row});
        Record::keyed(r#"{"id":7}"#).json(json!({"after": {"id": 7}, "source": source, "op": "u"}))
    };
    let kfresh = scenario
        .configure_kfresh()
        .args(["--key-field", "after.id"]);
    let kfresh = kfresh.args(["--sequence-field", "source.file,source.pos,source.row"]);
    let audit = ["audit", "--json", &topic.name];

    topic.send([("000003", 9000, 0), ("000003", 9000, 1), ("000004", 154, 0)].map(build_change));
    let report = kfresh.run(&audit).assert_success().json();
    assert_eq!(report["coverage"], 1.0);

    topic.send([build_change(("000003", 9500, 0))]);
    let report = kfresh.run(&audit).assert_exit_code(1).json();
    assert_eq!(report["totals"]["out_of_order"], 1);
    assert_eq!(report["findings"][0]["offset"], 3);

    let output = kfresh
        .args(["--sequence", "contiguous"])
        .run(&audit)
        .assert_exit_code(2);
    assert!(
        output.stderr.contains("a version of one field"),
        "{output:?}"
    );
}
