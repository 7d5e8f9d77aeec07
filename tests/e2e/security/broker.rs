//! The shared broker for security tests: every mechanism, and an authorizer that denies by default.

use std::sync::{Arc, LazyLock};

use kafka_protocol::messages::CreateAclsRequest;
use kafka_protocol::messages::create_acls_request::AclCreation;

use crate::harness::kafka::Kafka;
use crate::harness::kfresh::{Kfresh, KfreshBuilder};
use crate::harness::pki::CertifiedKey;
use crate::harness::scenario::{Group, Scenario, Topic};
use crate::harness::wire::{check_error_code, to_protocol_string};

/// The password of the user `monitor` for PLAIN and SCRAM.
pub const PASSWORD: &str = "correct-horse-battery";
/// Audits every topic, so that librdkafka authenticates as well as the protocol client.
pub const AUDIT_POLICY: &str = "topics: {'*': {ordering: {sequenceField: version}}}";
pub const LAG: f64 = 42.0;

pub static CA: LazyLock<CertifiedKey> = LazyLock::new(|| CertifiedKey::create_ca("test-ca"));

/// The certificate of the listener `CHAIN`, and the intermediate CA that signed it.
pub static CHAIN: LazyLock<[CertifiedKey; 2]> = LazyLock::new(|| {
    let intermediate = CA.issue_intermediate_certificate("intermediate");
    [
        intermediate.issue_certificate("chained-broker"),
        intermediate,
    ]
});

pub static KAFKA: LazyLock<Arc<Kafka>> = LazyLock::new(|| {
    let identity = CA.issue_certificate("broker");
    let scram = |bits| format!("SCRAM-SHA-{bits}=[name=monitor,password={PASSWORD}]");
    let mut kafka = Kafka::builder()
        .listener("TLS", "SSL")
        .listener("MTLS", "SSL")
        .listener("SASL", "SASL_SSL")
        .format_args(&["--add-scram", &scram(256), "--add-scram", &scram(512)])
        .property("ssl.keystore.type", "PEM")
        .property("ssl.keystore.certificate.chain", &identity.to_pem())
        .property("ssl.keystore.key", &identity.to_key_pem())
        .property("ssl.truststore.type", "PEM")
        .property("ssl.truststore.certificates", &CA.to_pem())
        .property("listener.name.mtls.ssl.client.auth", "required")
        .property(
            "sasl.enabled.mechanisms",
            "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        )
        .property("connections.max.reauth.ms", "5000")
        .property(
            "authorizer.class.name",
            "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        )
        .property("super.users", "User:ANONYMOUS");
    let other_host = CA.issue_ip_certificate("other-host", "192.0.2.1");
    for (listener, identity, issuers) in [
        ("chain", &CHAIN[0], CHAIN[1].to_pem() + &CA.to_pem()),
        ("leaf", &CHAIN[0], String::new()),
        ("otherhost", &other_host, String::new()),
    ] {
        let prefix = format!("listener.name.{listener}.ssl.keystore");
        kafka = kafka
            .listener(&listener.to_uppercase(), "SSL")
            .property(
                &format!("{prefix}.certificate.chain"),
                &(identity.to_pem() + &issuers),
            )
            .property(&format!("{prefix}.key"), &identity.to_key_pem());
    }
    let plain = format!("plain.PlainLoginModule required user_monitor=\"{PASSWORD}\"");
    for (mechanism, module) in [
        ("plain", plain.as_str()),
        ("scram-sha-256", "scram.ScramLoginModule required"),
        ("scram-sha-512", "scram.ScramLoginModule required"),
        (
            "oauthbearer",
            "oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=\"broker\"",
        ),
    ] {
        kafka = kafka.property(
            &format!("listener.name.sasl.{mechanism}.sasl.jaas.config"),
            &format!("org.apache.kafka.common.security.{module};"),
        );
    }
    kafka.start()
});

/// An ACL's resource type and operation, as Kafka protocol codes.
#[derive(Clone, Copy, PartialEq)]
pub struct Acl(i8, i8);

pub const DESCRIBE_TOPIC: Acl = Acl(2, 8);
pub const READ_TOPIC: Acl = Acl(2, 3);
pub const DESCRIBE_CONFIGS: Acl = Acl(2, 10);
pub const DESCRIBE_GROUP: Acl = Acl(3, 8);
pub const DESCRIBE_TRANSACTIONAL_ID: Acl = Acl(5, 8);
/// The ACLs that docs/security.md requires.
pub const REQUIRED_ACLS: [Acl; 4] = [DESCRIBE_TOPIC, DESCRIBE_GROUP, READ_TOPIC, DESCRIBE_CONFIGS];

/// A scenario on the secured broker, with a group whose lag is [`LAG`].
pub struct Secured {
    pub scenario: Scenario,
    pub orders: Topic,
    pub billing: Group,
    pub ca_file: String,
}

impl Secured {
    pub fn new() -> Self {
        let scenario = Scenario::on(&KAFKA);
        let (orders, billing) = (
            scenario.create_topic("orders", 1),
            scenario.register_group("billing"),
        );
        orders.append_records(0, 100);
        billing.commit(&orders, 0, 100 - LAG as i64);
        let ca_file = scenario.write_file("ca.pem", CA.to_pem());
        Self {
            scenario,
            orders,
            billing,
            ca_file,
        }
    }

    pub fn with_acls_for(user: &str) -> Self {
        let secured = Self::new();
        secured.grant_acls(user, "", &REQUIRED_ACLS);
        secured
    }

    /// Grants `acls` to `user` on this scenario's resources whose names start with `prefix`.
    pub fn grant_acls(&self, user: &str, prefix: &str, acls: &[Acl]) {
        const PREFIXED: i8 = 4;
        const ALLOW: i8 = 3;
        let creation = |Acl(resource, operation): &Acl| {
            AclCreation::default()
                .with_resource_type(*resource)
                .with_resource_name(to_protocol_string(&self.scenario.qualify_name(prefix)))
                .with_resource_pattern_type(PREFIXED)
                .with_principal(to_protocol_string(&format!("User:{user}")))
                .with_host(to_protocol_string("*"))
                .with_operation(*operation)
                .with_permission_type(ALLOW)
        };
        let request =
            CreateAclsRequest::default().with_creations(acls.iter().map(creation).collect());
        for result in self
            .scenario
            .admin()
            .send_request(3, &request)
            .unwrap()
            .results
        {
            check_error_code(result.error_code).unwrap();
        }
    }

    /// Returns a builder that connects to `listener` with `properties` in a `-F` file.
    pub fn configure_kfresh(&self, listener: &str, properties: &str) -> KfreshBuilder {
        let name = format!("{:x}.properties", fastrand::u32(..));
        let file = self.scenario.write_file(&name, properties);
        (self
            .scenario
            .configure_kfresh()
            .brokers(&KAFKA.get_listener_address(listener)))
        .args(["-F", &file])
    }

    /// Returns the base client properties for `mechanism` on the SASL listener.
    pub fn format_sasl_properties(&self, mechanism: &str) -> String {
        format!(
            "security.protocol=SASL_SSL\nssl.ca.location={}\nsasl.mechanism={mechanism}\n",
            self.ca_file
        )
    }

    pub fn configure_monitor_login(&self, mechanism: &str, password: &str) -> KfreshBuilder {
        let login = format!("sasl.username=monitor\nsasl.password={password}");
        self.configure_kfresh("SASL", &(self.format_sasl_properties(mechanism) + &login))
    }

    /// Waits for the lag (Describe ACL) and the age of a record from before startup (Read ACL).
    #[track_caller]
    pub fn wait_for_lag_and_age(&self, kfresh: &Kfresh) {
        kfresh.wait_for_value(&self.billing.select_metric("kfresh_consumer_lag"), LAG);
        kfresh.wait_for_value(
            &self
                .billing
                .select_metric("kfresh_consumer_unmeasured_partitions"),
            0.0,
        );
    }
}
