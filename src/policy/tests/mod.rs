mod on_disk;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::*;
use crate::model::Severity;
use crate::support::errors::ConfigErrors;

fn parse_policy(text: &str) -> Policy {
    Policy::parse("p.yaml", text).unwrap()
}

fn split_path(dotted: &str) -> FieldPath {
    dotted.split('.').map(String::from).collect()
}

fn convert_minutes_to_duration(count: u64) -> Duration {
    Duration::from_secs(60 * count)
}

#[test]
fn every_key_is_set_in_the_resolved_policy() {
    let policy = parse_policy(
        "
topics:
  parcels:
    owner: depot
    purpose: where each parcel is
    severity: warning
    labels: {tier: 1}
    runbookUrl: https://example.com/parcels
    producer: {maxSilence: 10m}
    key: {field: [after.id, before.id], required: true, nullKeyAllowed: false, orderingScope: per-parcel}
    partitions: {count: 12, changeRequiresArchitectureReview: true}
    ordering:
      guaranteedWithinKey: true
      globalOrdering: true
      sequenceField: source.lsn
      sequence: increasing
      eventTypeHeader: ce_type
      transitions: {Sent: [Lost, Delivered], Lost: Sent, Delivered: []}
      gapPolicy: Accept
      duplicatePolicy: drop it
    consumers:
      tracker:
        groupId: tracker-v2
        freshness: 1m
        maxLag: 5_000
        commitInterval: 2m
        maxInstances: 6
        orderingRequired: true
        retryPolicy: in-place
        retryTopics: [parcels.retry]
        deadLetterTopic: parcels.dead
    observability: {lagPerPartition: false, sequenceGapAlert: false, nullKeyAlert: false}
",
    );
    let routing = Arc::new(crate::model::AlertRouting {
        declared: true,
        owner: "depot".into(),
        severity: Severity::Warning,
        purpose: Some("where each parcel is".into()),
        runbook_url: Some("https://example.com/parcels".into()),
        labels: [("tier".into(), "1".into())].into(),
    });
    let tracker = Arc::new(ConsumerPolicy {
        routing: routing.clone(),
        freshness: convert_minutes_to_duration(1),
        freshness_target: None,
        max_lag: 5_000,
        max_lag_declared: true,
        commit_interval: Some(convert_minutes_to_duration(2)),
        max_instances: Some(6),
        ordering_required: true,
        retry_policy: Some("in-place".into()),
        retry_topics: vec!["parcels.dead".into(), "parcels.retry".into()],
        output_topics: Vec::new(),
        end_to_end_freshness: None,
    });
    let expected = TopicPolicy {
        routing,
        max_silence: Some(convert_minutes_to_duration(10)),
        entity: Some(EntityId::Field(vec![
            split_path("after.id"),
            split_path("before.id"),
        ])),
        ordering_scope: Some("per-parcel".into()),
        key_required: Some(true),
        partition_count: Some(12),
        resize_needs_review: true,
        ordered_within_key: true,
        global_ordering: true,
        version: Some(ValueSource::Field(split_path("source.lsn"))),
        sparse_versions: true,
        event_type: Some(ValueSource::Header("ce_type".into())),
        transitions: BTreeMap::from([
            ("Sent".into(), vec!["Delivered".into(), "Lost".into()]),
            ("Lost".into(), vec!["Sent".into()]),
            ("Delivered".into(), vec![]),
        ]),
        gap_policy: Some("accept".into()),
        duplicate_policy: Some("drop it".into()),
        mute_gaps: true,
        mute_null_keys: true,
        rollups_only: true,
        consumers: vec![("tracker-v2".into(), tracker.clone())],
    };
    assert_eq!(*policy.resolve_topic_policy("parcels"), expected);
    assert_eq!(
        policy.resolve_consumer_policy("tracker-v2", "parcels"),
        tracker
    );
    assert!(
        !policy
            .resolve_consumer_policy("tracker", "parcels")
            .routing
            .declared
    );
}

#[test]
fn template_parses_into_text_and_field_parts() {
    use TemplatePart::{Field, Text};
    let expected = [
        Text("t/".into()),
        Field(split_path("a.b")),
        Text(":".into()),
        Field(split_path("c")),
    ];
    assert_eq!(syntax::parse_template("t/{a.b}:{c}").unwrap(), expected);
    for invalid in ["a", "{a", "a}{b}", "{}", "{{a}}", "${a}"] {
        assert!(syntax::parse_template(invalid).is_err(), "{invalid}");
    }
}

#[test]
fn entries_merge_key_by_key_and_the_more_specific_wins() {
    let policy = parse_policy(
        "
topics:
  pay-eu: {owner: eu, key: {nullKeyAllowed: true}, consumers: {ledger: {maxLag: 7}}}
  pay-*:
    owner: pay
    labels: {b: pay}
    key: {field: id, required: true}
    consumers: {ledger: {groupId: ledger-2, freshness: 1m}}
  '*': {owner: all, labels: {a: all, b: all}}
",
    );
    let owners = ["pay-eu", "pay-us", "logs"]
        .map(|name| policy.resolve_topic_policy(name).routing.owner.to_string());
    assert_eq!(owners, ["eu", "pay", "all"]);
    let eu = policy.resolve_topic_policy("pay-eu");
    assert!(eu.routing.labels.values().eq(["all", "pay"]));
    assert_eq!((eu.entity.is_some(), eu.key_required), (true, Some(false)));
    let ledger = policy.resolve_consumer_policy("ledger-2", "pay-eu");
    assert_eq!(
        (ledger.freshness, ledger.max_lag),
        (convert_minutes_to_duration(1), 7)
    );
    assert_eq!(policy.list_named_topics(), ["pay-eu".into()]);
}

const LAYERED: &str = "
defaults: {freshness: 9m, maxLag: 9}
groups:
  etl-*: {freshness: 8m, owner: data}
  etl-daily: {freshness: 7m, severity: info}
topics:
  orders:
    owner: shop
    consumers:
      etl-daily: {freshness: 6m}
      search:
";

#[test]
fn a_consumer_inherits_from_groups_then_the_topic_then_defaults() {
    use Severity::{Critical, Info, Warning};
    let policy = parse_policy(LAYERED);
    for (group, topic, freshness, owner, severity, declared) in [
        ("etl-daily", Some("orders"), 6, "data", Info, true),
        ("etl-daily", Some("other"), 7, "data", Info, true),
        ("etl-hourly", Some("orders"), 8, "data", Critical, true),
        ("search", Some("orders"), 9, "shop", Critical, true),
        ("search", None, 9, "shop", Critical, true),
        ("search", Some("other"), 9, "unowned", Warning, false),
        ("stray", Some("orders"), 9, "shop", Warning, false),
        ("stray", None, 9, "unowned", Warning, false),
    ] {
        let resolved = match topic {
            Some(topic) => policy.resolve_consumer_policy(group, topic),
            None => policy.resolve_group(group),
        };
        let routing = &resolved.routing;
        assert_eq!(
            (
                resolved.freshness,
                &*routing.owner,
                routing.severity,
                routing.declared
            ),
            (
                convert_minutes_to_duration(freshness),
                owner,
                severity,
                declared
            ),
            "{group} on {topic:?}"
        );
        assert_eq!((resolved.max_lag, resolved.max_lag_declared), (9, false));
    }
    assert_eq!(policy.list_named_groups(), ["etl-daily".into()]);
}

#[test]
fn a_group_without_an_owner_takes_the_routing_of_its_topic() {
    for (entry, severity) in [
        ("{}", Severity::Info),
        ("{owner: unowned}", Severity::Info),
        ("{owner: data}", Severity::Critical),
    ] {
        let topics = "topics: {a: {severity: info, consumers: {g: }}}";
        let policy = parse_policy(&format!("{topics}\ngroups: {{g: {entry}}}"));
        assert_eq!(
            policy.resolve_group("g").routing.severity,
            severity,
            "{entry}"
        );
    }
}

#[test]
fn names_with_the_same_entries_share_one_resolved_policy() {
    let policy = parse_policy(LAYERED);
    assert!(Arc::ptr_eq(
        &policy.resolve_topic_policy("a"),
        &policy.resolve_topic_policy("b")
    ));
    assert!(Arc::ptr_eq(
        &policy.resolve_consumer_policy("a", "x"),
        &policy.resolve_consumer_policy("b", "y")
    ));
    assert!(Arc::ptr_eq(
        &policy.resolve_consumer_policy("etl-1", "orders"),
        &policy.resolve_consumer_policy("etl-2", "orders")
    ));
}

#[test]
fn anchors_merge_keys_and_crlf_line_endings_load_the_same_policy() {
    let plain = "topics:\n  a: {owner: x, severity: info}\n  b: {owner: y, severity: info}\n";
    let with_anchors = "---\r\nx-base: &base\r\n  owner: x\r\n  severity: info\r\ntopics:\r\n  a: *base\r\n  \
                 b:\r\n    <<: *base\r\n    owner: y\r\n";
    assert_eq!(parse_policy(plain), parse_policy(with_anchors));
    assert_ne!(parse_policy(plain), parse_policy(""));
}

#[test]
fn every_error_is_reported_with_its_line() {
    let lines = [
        ("topics:", ""),
        ("  orders|payments:", "is not a topic"),
        ("    ownr: shop", "did you mean owner?"),
        ("    severity: page", "not one of info, warning, critical"),
        ("    labels: {topic: x}", "sets this label itself"),
        ("    runbookUrl: javascript:alert(1)", "is not an http"),
        (
            "    key: {required: true, nullKeyAllowed: true}",
            "contradicts",
        ),
        ("    partitions: 12", "expected a map"),
        ("    ordering:", ""),
        ("      sequence_field: v", "did you mean sequenceField?"),
        ("      eventTypeField: a..b", "not a dotted path"),
        ("  other:", ""),
        ("    labels: {cost-centre: x}", "letters, digits and _"),
        ("    key: {template: {a}}", "needs quotes"),
        (
            "    ordering: {sequenceField: v, sequenceHeader: v}",
            "not both",
        ),
        ("    consumers:", ""),
        ("      a: {groupId: g, freshness: 60}", "not a duration"),
        ("      b: {groupId: g}", "same groupId"),
        ("      c: {maxLag: '1,000'}", "not a positive integer"),
        ("      d: {groupId: 'g-*'}", "is a glob"),
        ("  third:", ""),
        ("    key: {field: []}", "the list is empty"),
        ("  fourth:", ""),
        ("    key: {field: a..b}", "not a dotted path"),
        ("groups:", ""),
        ("  g: {groupId: h}", "only under a topic's consumers"),
    ];
    let text = lines.map(|(line, _)| line).join("\r\n");
    let errors: ConfigErrors = Policy::parse("p.yaml", &text)
        .unwrap_err()
        .downcast()
        .unwrap();
    let expected = (1..).zip(lines).filter(|(_, (_, cause))| !cause.is_empty());
    assert_eq!(errors.iter().count(), expected.clone().count(), "{errors}");
    for (error, (line, (_, cause))) in errors.iter().zip(expected) {
        assert!(
            error.line == Some(line) && error.message.contains(cause),
            "{error}"
        );
    }
}

#[test]
fn retry_and_dead_letter_topics_share_the_source_shard() {
    let policy = parse_policy(
        "
topics:
  a: {consumers: {g: {retryTopics: [a-retry], deadLetterTopic: dead}}}
  b: {consumers: {h: {deadLetterTopic: dead}}}
  c: {consumers: {h: {deadLetterTopic: 0-dead}}}
  m-*: {consumers: {i: {retryTopics: again}}}
",
    );
    let keys =
        ["a", "a-retry", "dead", "b", "c", "0-dead", "z"].map(|topic| policy.get_shard_key(topic));
    assert_eq!(keys, ["a", "a", "a", "a", "c", "c", "z"]);
    assert_eq!(policy.get_shard_key("m-1"), policy.get_shard_key("again"));
}

#[test]
fn glob_expansion_is_bounded() {
    let names = |prefix| {
        (0..1001)
            .map(|n| format!("{prefix}{n}: {{}},"))
            .collect::<String>()
    };
    let text = format!(
        "topics: {{{} '*': {{consumers: {{{}}}}}}}",
        names("t"),
        names("g")
    );
    let error = Policy::parse("p.yaml", &text).unwrap_err();
    assert!(error.to_string().contains("with its globs applied"));
}

#[test]
fn the_examples_in_the_manual_load() {
    let manual = include_str!("../../../docs/policy.md");
    let examples: Vec<_> = manual.split("```yaml\n").skip(1).collect();
    assert!(!examples.is_empty());
    for example in examples {
        assert_ne!(
            parse_policy(example.split("```").next().unwrap()),
            Policy::default()
        );
    }
}

#[test]
fn sequence_field_list_is_one_increasing_position() {
    let format_policy = |ordering| format!("topics: {{a: {{ordering: {{{ordering}}}}}}}");
    let policy =
        parse_policy(&format_policy("sequenceField: [s.file, s.pos]")).resolve_topic_policy("a");
    let expected = ValueSource::Fields(vec![split_path("s.file"), split_path("s.pos")]);
    assert_eq!(
        (&policy.version, policy.sparse_versions),
        (&Some(expected), true)
    );
    for (ordering, cause) in [
        ("sequenceField: []", "sequenceField: the list is empty"),
        (
            "sequenceField: [a, b], sequence: contiguous",
            "cannot be contiguous",
        ),
    ] {
        let error = Policy::parse("p.yaml", &format_policy(ordering))
            .unwrap_err()
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_key_that_has_no_effect_is_rejected() {
    for (entry, key) in [
        ("ordering: {sequence: increasing}", "sequence"),
        ("ordering: {gapPolicy: park}", "gapPolicy"),
        ("ordering: {duplicatePolicy: alert}", "duplicatePolicy"),
        ("consumers: {g: {retryTopics: [r, a]}}", "retryTopics"),
        ("consumers: {g: {deadLetterTopic: a}}", "deadLetterTopic"),
    ] {
        let text = format!("topics:\n  b: {{ordering: {{sequenceField: v}}}}\n  a: {{{entry}}}");
        let error = Policy::parse("p.yaml", &text).unwrap_err().to_string();
        assert!(error.starts_with(&format!("p.yaml:3: {key}: ")), "{error}");
    }
}

#[test]
fn the_sequence_field_may_come_from_another_entry() {
    for (versioned, other) in [("a", "'*'"), ("'*'", "a")] {
        let text = format!(
            "topics:\n  {versioned}: {{ordering: {{sequenceField: v}}}}\n  {other}: {{ordering: {{gapPolicy: park}}}}"
        );
        assert_eq!(
            parse_policy(&text)
                .resolve_topic_policy("a")
                .gap_policy
                .as_deref(),
            Some("park")
        );
    }
}

#[test]
fn keywords_ignore_case_and_word_separators() {
    for spelling in [
        "delayed_retry_topic",
        "Delayed retry topic",
        "delayedRetryTopic",
    ] {
        let policy = parse_policy(&format!("groups: {{g: {{retryPolicy: {spelling}}}}}"));
        let consumer = policy.resolve_consumer_policy("g", "a");
        assert_eq!(
            consumer.retry_policy.as_deref(),
            Some("delayed-retry-topic")
        );
    }
}
