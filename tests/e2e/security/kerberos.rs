//! GSSAPI against an MIT KDC. `scripts/checks/kerberos` runs these tests.

use std::net::TcpStream;
use std::process::Command;
use std::sync::{Arc, LazyLock};

use super::mechanisms::assert_connection_fails;
use crate::harness::kafka::Kafka;
use crate::harness::kfresh::KfreshBuilder;
use crate::harness::process::{Process, TempDirectory, find_free_address, run_command};
use crate::harness::scenario::Scenario;
use crate::harness::scrape::select_metric;
use crate::harness::time::{secs, wait_until};

const TICKET_LIFETIME_SECONDS: u64 = 20;

struct Realm {
    kafka: Arc<Kafka>,
    /// The KDC's and the clients' configuration in one file.
    config_path: String,
    client_keytab: String,
    _kdc: Process,
    _directory: TempDirectory,
}

static REALM: LazyLock<Realm> = LazyLock::new(|| {
    let (directory, address) = (TempDirectory::new(), find_free_address());
    let path = directory.path().display();
    let config_path = directory.write_file(
        "krb5.conf",
        format!(
            "[libdefaults]\ndefault_realm = KFRESH.TEST\ndns_lookup_kdc = false\n\
             dns_lookup_realm = false\ndns_canonicalize_hostname = false\nrdns = false\n\
             clockskew = 2\n\
             [kdcdefaults]\nkdc_listen = {address}\nkdc_tcp_listen = {address}\n\
             [realms]\nKFRESH.TEST = {{\nkdc = {address}\ndatabase_name = {path}/principals\n\
             key_stash_file = {path}/stash\n}}\n\
             [logging]\ndefault = STDERR\n"
        ),
    );
    let build_command = |program: &str| {
        let mut command = Command::new(format!("/usr/sbin/{program}"));
        command
            .env("KRB5_CONFIG", &config_path)
            .env("KRB5_KDC_PROFILE", &config_path);
        command
    };
    run_command(
        build_command("kdb5_util").args(["create", "-s", "-P", "master"]),
        b"",
    )
    .assert_success();
    let queries = format!(
        "addprinc -randkey kafka/127.0.0.1\nktadd -k {path}/broker.keytab kafka/127.0.0.1\n\
         addprinc -randkey -maxlife {TICKET_LIFETIME_SECONDS}s monitor\n\
         ktadd -k {path}/client.keytab monitor\n\
         addprinc -randkey operator\nktadd -k {path}/client.keytab operator\n"
    );
    run_command(&mut build_command("kadmin.local"), queries.as_bytes()).assert_success();
    let kdc = Process::spawn(build_command("krb5kdc").arg("-n"));
    wait_until("the KDC to listen", || TcpStream::connect(&address).is_ok());
    let jaas_config = format!(
        "com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true \
         isInitiator=false keyTab=\"{path}/broker.keytab\" principal=\"kafka/127.0.0.1@KFRESH.TEST\";"
    );
    let kafka = Kafka::builder()
        .listener("KERBEROS", "SASL_PLAINTEXT")
        .java_option(&format!("-Djava.security.krb5.conf={config_path}"))
        .property("sasl.enabled.mechanisms", "GSSAPI")
        .property("sasl.kerberos.service.name", "kafka")
        .property(
            "listener.name.kerberos.gssapi.sasl.jaas.config",
            &jaas_config,
        )
        .property("connections.max.reauth.ms", "5000")
        .start();
    Realm {
        kafka,
        client_keytab: format!("{path}/client.keytab"),
        config_path,
        _kdc: kdc,
        _directory: directory,
    }
});

/// Returns kfresh with an empty ticket cache of its own, and the path of that cache.
fn configure_kfresh(scenario: &Scenario, properties: &str) -> (KfreshBuilder, String) {
    let ticket_cache = scenario.write_file("ticket-cache", "");
    let properties =
        format!("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=GSSAPI\n{properties}");
    let kfresh = (scenario
        .configure_kfresh()
        .brokers(&REALM.kafka.get_listener_address("KERBEROS")))
    .args(["-F", &scenario.write_file("client.properties", properties)])
    .env("KRB5_CONFIG", &REALM.config_path)
    .env("KRB5CCNAME", &ticket_cache);
    (kfresh, ticket_cache)
}

#[test]
fn keytab_authenticates_both_clients_beyond_ticket_lifetime() {
    let scenario = Scenario::on(&REALM.kafka);
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    orders.append_records(0, 100);
    billing.commit(&orders, 0, 58);
    let properties = format!(
        "sasl.kerberos.keytab={}\nsasl.kerberos.principal=monitor\n\
         sasl.kerberos.min.time.before.relogin=4000",
        REALM.client_keytab
    );
    let kfresh = configure_kfresh(&scenario, &properties)
        .0
        .policy(super::broker::AUDIT_POLICY)
        .start();
    kfresh.wait_for_value(&orders.select_metric("kfresh_producer_events_total"), 100.0);
    kfresh.wait_for_series(&billing.select_metric("kfresh_consumer_max_lag_seconds"));
    kfresh.wait_for_value(
        &billing.select_metric("kfresh_consumer_unmeasured_partitions"),
        0.0,
    );
    kfresh.assert_for_duration(secs(TICKET_LIFETIME_SECONDS + 10), |scrape| {
        scrape.assert_eq(&select_metric("kfresh_up"), 1.0);
        scrape.assert_eq(&billing.select_metric("kfresh_consumer_lag"), 42.0);
    });
}

#[test]
fn ticket_cache_is_used_without_keytab() {
    let scenario = Scenario::on(&REALM.kafka);
    let (kfresh, ticket_cache) = configure_kfresh(&scenario, "");
    let kfresh = assert_connection_fails(kfresh, "SASL GSSAPI authentication failed");
    let mut kinit = Command::new("kinit");
    kinit.args([
        "-k",
        "-t",
        &REALM.client_keytab,
        "-c",
        &ticket_cache,
        "operator",
    ]);
    run_command(kinit.env("KRB5_CONFIG", &REALM.config_path), b"").assert_success();
    kfresh.wait_for_value(&select_metric("kfresh_up"), 1.0);
}

#[test]
fn kinit_failure_is_logged() {
    let scenario = Scenario::on(&REALM.kafka);
    let properties = format!(
        "sasl.kerberos.keytab={}\nsasl.kerberos.principal=absent",
        REALM.client_keytab
    );
    assert_connection_fails(configure_kfresh(&scenario, &properties).0, "kinit failed");
}
