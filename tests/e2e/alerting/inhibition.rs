//! Alertmanager inhibition rules.

use std::process::Command;

use super::shipped::{ROUTING, get_array, get_string};
use crate::harness::alertmanager::Alertmanager;
use crate::harness::process::run_command;
use crate::harness::time::wait_until;

/// Source alert, target alert, and whether the target is inhibited. Each alert has a name, a severity
/// and any labels that differ from the source's.
const CASES: [(&str, &str, bool); 15] = [
    (
        "KafkaTransactionBlocking critical",
        "KafkaConsumerStalled critical consumer_group=other",
        false,
    ),
    (
        "KafkaPartitionUnavailable critical",
        "KafkaConsumerStale critical",
        false,
    ),
    (
        "KafkaConsumerStale critical",
        "KafkaConsumerStalled critical preceded_by=KafkaConsumerStale",
        true,
    ),
    (
        "KafkaConsumerStalled critical preceded_by=KafkaConsumerStale",
        "KafkaConsumerStale critical",
        false,
    ),
    (
        "KafkaConsumerStale critical",
        "KafkaConsumerStalled critical",
        false,
    ),
    (
        "KafkaConsumerStalled critical",
        "KafkaConsumerStale critical",
        true,
    ),
    (
        "KafkaConsumerStalled critical",
        "KafkaConsumerStale critical consumer_group=other",
        false,
    ),
    (
        "KafkaConsumerStalled critical",
        "KafkaRetentionRisk critical",
        false,
    ),
    (
        "KafkaConsumerStale critical",
        "KafkaPartitionLagHigh warning",
        true,
    ),
    (
        "KafkaConsumerStalled warning",
        "KafkaConsumerStale critical",
        false,
    ),
    (
        "KafkaConsumerStalled critical",
        "KafkaPartitionLagHigh warning",
        true,
    ),
    ("KafkaNullKeys critical", "KafkaKeySplit critical", true),
    ("KafkaKeyMismatch critical", "KafkaKeySplit critical", true),
    (
        "KafkaKeyMismatch critical",
        "KafkaKeySplit critical namespace=other",
        false,
    ),
    ("KfreshDown critical", "KfreshBlind critical", true),
];

#[test]
fn cause_alert_inhibits_symptoms_and_warning_never_inhibits_critical() {
    let alertmanager = Alertmanager::start(ROUTING);
    let fire_alert = |cluster: usize, role: &str, alert: &str| {
        let fields: Vec<_> = alert.split(' ').collect();
        let mut amtool = Command::new("amtool");
        amtool
            .arg(format!(
                "--alertmanager.url=http://{}",
                alertmanager.address
            ))
            .args(["alert", "add", fields[0], "topic=t", "consumer_group=g"])
            .args([
                format!("severity={}", fields[1]),
                format!("kafka_cluster={cluster}"),
            ])
            .arg(format!("role={role}"))
            .args(&fields[2..]);
        run_command(&mut amtool, b"").assert_success();
    };
    for (cluster, (cause, symptom, _)) in CASES.into_iter().enumerate() {
        fire_alert(cluster, "cause", cause);
        fire_alert(cluster, "symptom", symptom);
    }

    // The inhibitor processes alerts in order but asynchronously, so wait for the last case.
    let is_inhibited = |cluster: usize| {
        let alerts = alertmanager.list_alerts();
        let symptom = get_array(&alerts).iter().find(|alert| {
            let labels = &alert["labels"];
            labels["role"] == "symptom"
                && get_string(&labels["kafka_cluster"]).parse() == Ok(cluster)
        });
        !get_array(&symptom.unwrap()["status"]["inhibitedBy"]).is_empty()
    };
    wait_until("the last inhibition", || is_inhibited(CASES.len() - 1));
    for (cluster, (cause, symptom, expected)) in CASES.into_iter().enumerate() {
        assert_eq!(is_inhibited(cluster), expected, "{cause} over {symptom}");
    }
}
