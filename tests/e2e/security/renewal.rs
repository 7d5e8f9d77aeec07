//! Token renewal and certificate rotation at runtime.

use super::broker::{CA, LAG, PASSWORD, REQUIRED_ACLS, Secured};
use super::issuer::{CLIENT_SECRET, Issuer};
use super::mechanisms::configure_oidc;
use crate::harness::clock::FakeClock;
use crate::harness::kfresh::Kfresh;
use crate::harness::producer::Record;
use crate::harness::scenario::Topic;
use crate::harness::scrape::{Scrape, select_metric};
use crate::harness::time::{secs, wait_until};

fn build_health_assertion(secured: &Secured) -> impl Fn(&Scrape) {
    |scrape| {
        scrape.assert_eq(&select_metric("kfresh_up"), 1.0);
        scrape.assert_eq(&secured.billing.select_metric("kfresh_consumer_lag"), LAG);
        scrape.assert_eq(
            &secured
                .billing
                .select_metric("kfresh_consumer_unmeasured_partitions"),
            0.0,
        );
        scrape.assert_zero_or_absent(
            &select_metric("kfresh_errors_total").label("reason", "authentication"),
        );
    }
}

fn build_audit_policy(topic: &Topic) -> String {
    format!("topics:\n  {topic}:\n    ordering: {{sequenceField: version}}\n")
}

/// Produces `version` and waits until the audited record count equals `version`.
fn assert_version_audited(kfresh: &Kfresh, topic: &Topic, version: u32) {
    topic.send([Record::keyed("a").json(serde_json::json!({"version": version}))]);
    let scrape = kfresh.wait_for_value(
        &topic.select_metric("kfresh_producer_events_total"),
        version.into(),
    );
    scrape.assert_zero_or_absent(&topic.select_metric("kfresh_sequence_duplicates_total"));
}

#[test]
fn tokens_are_renewed_without_interruption_despite_endpoint_503() {
    let (secured, issuer) = (Secured::with_acls_for("monitor"), Issuer::start());
    let events = secured.scenario.create_topic("events", 1);
    let secret = format!("sasl.oauthbearer.client.secret={CLIENT_SECRET}");
    let kfresh = configure_oidc(&secured, &issuer, &secret)
        .policy(build_audit_policy(&events))
        .start();
    secured.wait_for_lag_and_age(&kfresh);
    assert_version_audited(&kfresh, &events, 1);
    issuer.state.lock().unwrap().pending_failures = 1;
    kfresh.assert_for_duration(secs(70), build_health_assertion(&secured));
    assert_version_audited(&kfresh, &events, 2);
    let state = issuer.state.lock().unwrap();
    assert!(state.pending_failures == 0 && state.tokens.len() >= 2);
}

#[test]
fn token_expiry_follows_wall_clock_after_step() {
    let (secured, issuer) = (Secured::with_acls_for("monitor"), Issuer::start());
    let secret = format!("sasl.oauthbearer.client.secret={CLIENT_SECRET}");
    let clock = FakeClock::new(1200);
    let kfresh = clock
        .install(configure_oidc(&secured, &issuer, &secret))
        .start();
    kfresh.scrape().assert_eq(&select_metric("kfresh_up"), 0.0);
    wait_until("the token error", || {
        kfresh.read_logs().contains("the newest token has expired")
    });

    clock.set_offset(0);
    secured.wait_for_lag_and_age(&kfresh);
}

#[test]
fn rotated_certificate_is_reloaded_without_interruption() {
    let secured = Secured::new();
    secured.grant_acls("CN=old", "orders", &REQUIRED_ACLS);
    secured.grant_acls("CN=old", "billing", &REQUIRED_ACLS);
    secured.grant_acls("CN=new", "", &REQUIRED_ACLS);
    let (audited, hidden) = (
        secured.scenario.create_topic("orders-audited", 1),
        secured.scenario.create_topic("hidden", 1),
    );
    let (old, new) = (CA.issue_certificate("old"), CA.issue_certificate("new"));
    let properties = format!(
        "security.protocol=SSL\nssl.ca.location={}\nssl.certificate.location={}\nssl.key.location={}",
        secured.ca_file,
        secured.scenario.write_file("cert", old.to_pem()),
        secured.scenario.write_file("key", old.to_key_pem())
    );
    let policy =
        build_audit_policy(&audited) + &build_audit_policy(&hidden).replace("topics:\n", "");
    let kfresh = secured
        .configure_kfresh("MTLS", &properties)
        .policy(policy)
        .start();
    secured.wait_for_lag_and_age(&kfresh);
    assert_version_audited(&kfresh, &audited, 1);

    secured.scenario.write_file("cert", new.to_pem());
    let hidden_partitions = hidden.select_metric("kfresh_topic_partitions");
    kfresh
        .assert_for_duration(secs(3), build_health_assertion(&secured))
        .assert_zero_or_absent(&hidden_partitions);
    secured.scenario.write_file("key", new.to_key_pem());
    kfresh.wait_until("the new principal's topic", |scrape| {
        build_health_assertion(&secured)(scrape);
        scrape.sum(&hidden_partitions) == 1.0
    });
    kfresh.assert_for_duration(secs(3), build_health_assertion(&secured));
    assert_version_audited(&kfresh, &audited, 2);
    assert_version_audited(&kfresh, &hidden, 1);
}

#[test]
fn password_file_is_reloaded_without_restart() {
    let secured = Secured::with_acls_for("monitor");
    let login = format!(
        "sasl.username=monitor\nsasl.password.file={}",
        secured.scenario.write_file("password", "stale")
    );
    let kfresh = secured
        .configure_kfresh(
            "SASL",
            &(secured.format_sasl_properties("SCRAM-SHA-512") + &login),
        )
        .start();
    kfresh.scrape().assert_eq(&select_metric("kfresh_up"), 0.0);
    secured
        .scenario
        .write_file("password", format!("{PASSWORD}\n"));
    secured.wait_for_lag_and_age(&kfresh);
}
