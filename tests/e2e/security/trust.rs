//! The admin client and librdkafka accept and reject the same broker certificates.

use std::sync::Arc;

use kfresh::kafka::consumer::Consumer;
use kfresh::kafka::{Admin, ClientOptions, Connection};
use kfresh::model::{Offset, Partition};

use super::broker::{CA, CHAIN, KAFKA, Secured};
use crate::harness::pki::CertifiedKey;
use crate::harness::time::{millis, wait_for};

/// Connects each client on its own, because the daemon reads no records while polls fail.
#[track_caller]
fn assert_certificate_verification(
    listener: &str,
    trusted: &CertifiedKey,
    extra_property: Option<(&str, &str)>,
    is_accepted: bool,
) {
    let pem = trusted.to_pem();
    let properties = [("security.protocol", "SSL"), ("ssl.ca.pem", &pem)]
        .into_iter()
        .chain(extra_property);
    let properties = properties.map(|(name, value)| (name.into(), value.into()));
    let options = ClientOptions {
        cluster: "trust".into(),
        connection: Arc::new(
            Connection::new(&KAFKA.get_listener_address(listener), properties.collect()).unwrap(),
        ),
    };
    let admin_result = Admin::connect(&options).unwrap().describe_topics(&[]);
    let secured = Secured::new();
    let mut consumer = Consumer::connect(&options, 10_000).unwrap();
    let topic = consumer
        .open_topic(&secured.orders.name.as_str().into())
        .unwrap();
    consumer.start_partition(topic, Partition(0), Offset(0));
    let consumer_error = wait_for("a record or a connection error", || {
        match consumer
            .poll_events(millis(100), |_, _, _| {})
            .decompressed_bytes
        {
            0 => consumer.get_handle().take_last_error().map(Some),
            _ => Some(None),
        }
    });
    for error in [
        admin_result.err().map(|error| format!("{error:#}")),
        consumer_error,
    ] {
        match error {
            Some(error) => assert!(
                !is_accepted && error.contains("certificate verify failed"),
                "{error}"
            ),
            None => assert!(is_accepted, "the certificate was accepted"),
        }
    }
}

#[test]
fn root_intermediate_or_leaf_is_trust_anchor() {
    let [leaf, intermediate] = &*CHAIN;
    assert_certificate_verification("CHAIN", &CA, None, true);
    for listener in ["CHAIN", "LEAF"] {
        assert_certificate_verification(listener, intermediate, None, true);
        assert_certificate_verification(listener, leaf, None, true);
    }
    let secured = Secured::new();
    let truststore = secured
        .scenario
        .write_file("intermediate.pem", intermediate.to_pem());
    let properties = format!("security.protocol=SSL\nssl.truststore.location={truststore}");
    secured.wait_for_lag_and_age(&secured.configure_kfresh("CHAIN", &properties).start());
}

#[test]
fn certificate_outside_chain_is_not_trust_anchor() {
    let same_name_other_key = CA.issue_intermediate_certificate("intermediate");
    for listener in ["CHAIN", "LEAF"] {
        assert_certificate_verification(
            listener,
            &CertifiedKey::create_ca("unrelated"),
            None,
            false,
        );
        assert_certificate_verification(listener, &same_name_other_key, None, false);
        assert_certificate_verification(
            listener,
            &CHAIN[1].issue_certificate("chained-broker"),
            None,
            false,
        );
    }
}

#[test]
fn verification_is_skipped_only_on_request() {
    assert_certificate_verification("OTHERHOST", &CA, None, false);
    let no_host_check = Some(("ssl.endpoint.identification.algorithm", ""));
    assert_certificate_verification("OTHERHOST", &CA, no_host_check, true);
    let unrelated = CertifiedKey::create_ca("unrelated");
    assert_certificate_verification("OTHERHOST", &unrelated, no_host_check, false);
    let no_verification = Some(("enable.ssl.certificate.verification", "false"));
    assert_certificate_verification("OTHERHOST", &unrelated, no_verification, true);
}
