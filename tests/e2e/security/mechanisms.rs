//! Each authentication mechanism connects, and trace-level logs contain no secret.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

use super::broker::{CA, PASSWORD, Secured};
use super::issuer::{ASSERTION, CLIENT_SECRET, Issuer, build_jwt};
use crate::harness::kfresh::{Kfresh, KfreshBuilder};
use crate::harness::pki::CertifiedKey;
use crate::harness::process::run_command;
use crate::harness::scrape::select_metric;
use crate::harness::time::wait_until;

fn start_with_trace_logging(kfresh: KfreshBuilder) -> Kfresh {
    kfresh
        .policy(super::broker::AUDIT_POLICY)
        .args(["--log-level", "trace", "-X", "debug=all"])
        .start()
}

#[track_caller]
fn assert_secrets_redacted(kfresh: &Kfresh, secrets: &[&str]) {
    kfresh.wait_for_min_value(&select_metric("kfresh_producer_events_total"), 1.0);
    assert!(
        kfresh.read_logs().contains("security.protocol"),
        "librdkafka's dump of its properties is missing"
    );
    assert_no_secret_in_output(kfresh, secrets);
}

#[track_caller]
fn assert_no_secret_in_output(kfresh: &Kfresh, secrets: &[&str]) {
    let served = ["/metrics", "/api/v1/clusters"].map(|path| kfresh.get(path).text().to_owned());
    let shown = kfresh.read_logs() + &served.concat();
    for secret in secrets {
        assert_eq!(shown.lines().find(|line| line.contains(secret)), None);
    }
}

#[track_caller]
fn assert_connection_succeeds(secured: &Secured, kfresh: KfreshBuilder, secrets: &[&str]) {
    let kfresh = start_with_trace_logging(kfresh);
    secured.wait_for_lag_and_age(&kfresh);
    assert_secrets_redacted(&kfresh, secrets);
}

/// Asserts that the daemon keeps running, reports `kfresh_up` 0 and logs `cause`.
#[track_caller]
pub fn assert_connection_fails(kfresh: KfreshBuilder, cause: &str) -> Kfresh {
    let kfresh = kfresh.start();
    kfresh.scrape().assert_eq(&select_metric("kfresh_up"), 0.0);
    wait_until(cause, || kfresh.read_logs().contains(cause));
    kfresh
}

#[test]
fn tls_uses_configured_ca_or_system_trust_store() {
    let secured = Secured::new();
    let given = format!("security.protocol=SSL\nssl.ca.location={}", secured.ca_file);
    assert_connection_succeeds(&secured, secured.configure_kfresh("TLS", &given), &[]);
    let by_default = secured.configure_kfresh("TLS", "security.protocol=SSL");
    assert_connection_succeeds(
        &secured,
        by_default.clone().env("SSL_CERT_FILE", &secured.ca_file),
        &[],
    );
    assert_connection_fails(by_default, "certificate verify failed");
}

#[test]
fn mutual_tls_authenticates_with_pem_files() {
    let secured = Secured::with_acls_for("CN=pem");
    let client = CA.issue_certificate("pem");
    let properties = format!(
        "security.protocol=SSL\nssl.ca.location={}\nssl.certificate.location={}\nssl.key.location={}",
        secured.ca_file,
        secured.scenario.write_file("cert", client.to_pem()),
        secured.scenario.write_file("key", client.to_key_pem())
    );
    let key = client.to_key_pem();
    assert_connection_succeeds(
        &secured,
        secured.configure_kfresh("MTLS", &properties),
        &[key.lines().nth(2).unwrap()],
    );
}

#[test]
fn mutual_tls_authenticates_with_jks_and_pkcs12_keystores() {
    let secured = Secured::with_acls_for("CN=java");
    let run_keytool = |args: String| {
        run_command(Command::new("keytool").args(args.split(' ')), b"").assert_success()
    };
    let pkcs12_keystore = secured
        .scenario
        .write_file("key.p12", CA.issue_certificate("java").to_pkcs12(PASSWORD));
    let [jks_keystore, jks_truststore, pkcs12_truststore] =
        ["key.jks", "jks", "p12"].map(|suffix| format!("{}.{suffix}", secured.ca_file));
    run_keytool(format!(
        "-importkeystore -srckeystore {pkcs12_keystore} -srcstorepass {PASSWORD} -srcalias client \
         -destkeystore {jks_keystore} -deststoretype JKS -deststorepass {PASSWORD} \
         -destkeypass key-password"
    ));
    for (path, store_type) in [(&jks_truststore, "JKS"), (&pkcs12_truststore, "PKCS12")] {
        // The last option selects the ciphers with which Java 8 wrote PKCS12.
        run_keytool(format!(
            "-importcert -noprompt -file {} -keystore {path} -storetype {store_type} \
             -storepass changeit -J-Dkeystore.pkcs12.legacy",
            secured.ca_file
        ));
    }
    let configure = |truststore, keystore| {
        let properties = format!(
            "security.protocol=SSL\ngroup.id=billing\nmax.poll.records=500\nreplication.factor=3\n\
             ssl.cipher.suites=TLS_AES_256_GCM_SHA384\n\
             ssl.truststore.location={truststore}\nssl.truststore.password=changeit\n\
             ssl.keystore.location={keystore}\nssl.keystore.password={PASSWORD}\n\
             ssl.key.password=key-password\n"
        );
        secured.configure_kfresh("MTLS", &properties)
    };
    let secrets = [PASSWORD, "changeit", "key-password"];
    assert_connection_succeeds(
        &secured,
        configure(&pkcs12_truststore, &pkcs12_keystore),
        &secrets,
    );
    let jks = configure(&jks_truststore, &jks_keystore);
    assert_connection_succeeds(&secured, jks.clone(), &secrets);
    assert_connection_succeeds(
        &secured,
        jks.clone().args(["-X", "ssl.truststore.password="]),
        &secrets,
    );
    for (property, expected_error) in [
        ("ssl.truststore.password=wrong", "password is wrong"),
        ("ssl.key.password=wrong", "does not decrypt the private key"),
    ] {
        let error = jks.run(&["run", "-X", property]).assert_exit_code(2).stderr;
        assert!(error.contains(expected_error), "{error}");
    }
}

#[test]
fn plain_and_scram_authenticate_and_wrong_password_is_logged() {
    let secured = Secured::with_acls_for("monitor");
    for mechanism in ["PLAIN", "SCRAM-SHA-256"] {
        assert_connection_succeeds(
            &secured,
            secured.configure_monitor_login(mechanism, PASSWORD),
            &[PASSWORD],
        );
    }
    let jaas = "sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\n  \
        username=\"monitor\" \\\n  password=\"${env:KAFKA_PASSWORD}\";";
    let java = secured.configure_kfresh(
        "SASL",
        &(secured.format_sasl_properties("SCRAM-SHA-512") + jaas),
    );
    assert_connection_succeeds(&secured, java.env("KAFKA_PASSWORD", PASSWORD), &[PASSWORD]);
    let kfresh = assert_connection_fails(
        secured.configure_monitor_login("PLAIN", "wrong-horse"),
        "Invalid username or password",
    );
    assert!(!kfresh.read_logs().contains("wrong-horse"));
}

pub fn configure_oidc(secured: &Secured, issuer: &Issuer, extra_properties: &str) -> KfreshBuilder {
    let properties = format!(
        "{}sasl.oauthbearer.method=oidc\nhttps.ca.location={}\n\
         sasl.oauthbearer.token.endpoint.url={}?key=in-the-url\n\
         sasl.oauthbearer.client.id=kfresh\n{extra_properties}",
        secured.format_sasl_properties("OAUTHBEARER"),
        secured.ca_file,
        issuer.url
    );
    secured.configure_kfresh("SASL", &properties)
}

#[test]
fn oidc_authenticates_with_client_secret() {
    let (secured, issuer) = (Secured::with_acls_for("monitor"), Issuer::start());
    let extra_properties = format!(
        "sasl.oauthbearer.client.secret={CLIENT_SECRET}\nsasl.oauthbearer.scope=kafka read\n\
         sasl.oauthbearer.extensions=pool=in-an-extension"
    );
    let kfresh = start_with_trace_logging(configure_oidc(&secured, &issuer, &extra_properties));
    secured.wait_for_lag_and_age(&kfresh);
    let state = issuer.state.lock().unwrap();
    assert_eq!(
        state.forms[0],
        "grant_type=client_credentials&scope=kafka+read"
    );
    assert_secrets_redacted(
        &kfresh,
        &[
            CLIENT_SECRET,
            "in-the-url",
            "in-an-extension",
            &state.tokens[0],
        ],
    );
}

#[test]
fn oidc_authenticates_with_jwt_bearer_grant_or_client_assertion() {
    let (secured, issuer) = (Secured::with_acls_for("monitor"), Issuer::start());
    let file = secured.scenario.write_file("assertion", ASSERTION);
    for (grant, field) in [
        ("urn:ietf:params:oauth:grant-type:jwt-bearer", "&assertion="),
        ("client_credentials", "&client_id=kfresh&client_assertion="),
    ] {
        let extra_properties =
            format!("sasl.oauthbearer.grant.type={grant}\nsasl.oauthbearer.assertion.file={file}");
        assert_connection_succeeds(
            &secured,
            configure_oidc(&secured, &issuer, &extra_properties),
            &[ASSERTION],
        );
        assert!(
            issuer
                .state
                .lock()
                .unwrap()
                .forms
                .last()
                .unwrap()
                .contains(field)
        );
    }
}

#[test]
fn token_endpoint_401_or_untrusted_certificate_is_logged() {
    let (secured, issuer) = (Secured::new(), Issuer::start());
    let wrong = configure_oidc(
        &secured,
        &issuer,
        "sasl.oauthbearer.client.secret=wrong-secret",
    );
    let logs =
        assert_connection_fails(wrong.clone(), "401 Unauthorized, invalid_client").read_logs();
    for secret in [
        "wrong-secret",
        "in-the-url",
        &STANDARD.encode("kfresh:wrong-secret"),
    ] {
        assert!(!logs.contains(secret), "{logs}");
    }
    let unrelated_ca = secured
        .scenario
        .write_file("stranger", CertifiedKey::create_ca("stranger").to_pem());
    let untrusting = wrong.args(["-X", &format!("https.ca.location={unrelated_ca}")]);
    assert_connection_fails(untrusting, "certificate verify failed");
}

#[test]
fn oauthbearer_authenticates_with_token_file_or_unsecured_token() {
    let secured = Secured::with_acls_for("monitor");
    let token = build_jwt("monitor", 600);
    let file = format!(
        "sasl.oauthbearer.token.file={}",
        secured.scenario.write_file("token", &token)
    );
    assert_connection_succeeds(
        &secured,
        secured.configure_kfresh(
            "SASL",
            &(secured.format_sasl_properties("OAUTHBEARER") + &file),
        ),
        &[&token],
    );
    let jaas = "sasl.jaas.config=OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=\"monitor\";";
    assert_connection_succeeds(
        &secured,
        secured.configure_kfresh(
            "SASL",
            &(secured.format_sasl_properties("OAUTHBEARER") + jaas),
        ),
        &[],
    );
}

/// Only MSK accepts the token. This broker's `invalid_token` error proves that one was signed and sent.
#[test]
fn msk_iam_signs_with_credentials_from_environment() {
    let secured = Secured::new();
    let java = "sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required;\n\
        sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler";
    let kfresh = (secured.configure_kfresh(
        "SASL",
        &(secured.format_sasl_properties("AWS_MSK_IAM") + java),
    ))
    .env("AWS_REGION", "eu-west-1")
    .env("AWS_EC2_METADATA_DISABLED", "true")
    .env("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
    .env("AWS_SECRET_ACCESS_KEY", "fake-secret")
    .args(["--log-level", "trace", "-X", "debug=all"]);
    let kfresh = assert_connection_fails(kfresh, "invalid_token");
    // No poll succeeds, so no librdkafka client is created.
    assert_no_secret_in_output(
        &kfresh,
        &["fake-secret", &URL_SAFE_NO_PAD.encode("https://kafka.e")],
    );
}

#[test]
fn invalid_property_exits_2_without_printing_value() {
    for property in [
        "sasl.pasword=hunter2",
        "ssl.key.location=hunter2",
        "hunter2",
    ] {
        let args = ["run", "-X", "security.protocol=SSL", "-X", property];
        let output = Kfresh::builder()
            .brokers("127.0.0.1:1")
            .run(&args)
            .assert_exit_code(2);
        assert!(!output.stderr.contains("hunter2"), "{}", output.stderr);
    }
}
