use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use openssl::symm::Cipher;
use rdkafka::ClientConfig;
use secrecy::ExposeSecret;
use tempfile::TempDir;

use super::Connection;
use super::pki::CertifiedKey;
use crate::model::Timestamp;

const PLAIN: &str = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n";

struct TestDirectory(TempDir);

impl TestDirectory {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn write_file(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), content).unwrap();
    }

    /// Loads `text` as a `-F` file, with `DIR` replaced by the path of this directory.
    fn load_config(&self, text: &str) -> anyhow::Result<Connection> {
        self.write_file("F", text.replace("DIR", self.0.path().to_str().unwrap()));
        Connection::new("", Connection::load_properties(&self.0.path().join("F"))?)
    }

    fn resolve_properties(&self, text: &str) -> BTreeMap<String, String> {
        get_properties(&self.load_config(text).unwrap())
    }

    #[track_caller]
    fn assert_rejected(&self, text: &str, cause: &str) {
        let error = format!("{:#}", self.load_config(text).err().expect(text));
        assert!(error.contains(cause), "{text}\n{error}");
        assert!(!error.contains("hunter2"), "{error}");
    }
}

fn get_properties(connection: &Connection) -> BTreeMap<String, String> {
    connection.get_properties().into_iter().collect()
}

#[test]
fn librdkafka_is_built_with_every_codec_and_mechanism() {
    let config = ClientConfig::new().create_native_config().unwrap();
    let features = config.get("builtin.features").unwrap();
    let has = |name| features.split(',').any(|feature| feature == name);
    for name in "gzip snappy lz4 zstd ssl sasl_plain sasl_scram sasl_oauthbearer".split(' ') {
        assert!(has(name), "{name} is not in {features}");
    }
    assert_eq!(has("sasl_gssapi"), cfg!(feature = "kerberos"));
}

#[test]
fn java_file_yields_connection_properties_without_tuning() {
    let text = r#"
        ! saved by Properties.store
        bootstrap.servers = a\:9092, [\:\:1]\:9093
        security.protocol: SASL_PLAINTEXT
        sasl.mechanism SCRAM-SHA-512
        sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
            username='j\u00fcrgen' \
            password="a \\"b\\";c\\\\d=#";
        group.id=billing
        session.timeout.ms=45000
        key.deserializer=org.apache.kafka.common.serialization.StringDeserializer
        schema.registry.url=https://registry
        ssl.truststore.location=/unused/without/tls.jks
    "#;
    let expected = [
        ("bootstrap.servers", "a:9092,[::1]:9093"),
        ("sasl.mechanism", "SCRAM-SHA-512"),
        ("sasl.password", r#"a "b";c\d=#"#),
        ("sasl.username", "jürgen"),
        ("security.protocol", "SASL_PLAINTEXT"),
    ];
    let expected = BTreeMap::from(expected.map(|(name, value)| (name.into(), value.into())));
    assert_eq!(TestDirectory::new().resolve_properties(text), expected);
    let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(
        TestDirectory::new().resolve_properties(&from_windows),
        expected
    );
}

#[test]
fn java_properties_without_effect_on_trust_or_identity_are_accepted() {
    let directory = TestDirectory::new();
    directory.write_file("token", "opaque");
    let text = "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\n\
        replication.factor=3\nnum.stream.threads=2\ntopic=orders\napp.s3.bucket=\"b\"\n\
        client.dns.lookup=default\nconnections.max.idle.ms=-1\nreconnect.backoff.ms=20000\n\
        ssl.client.auth=required\nssl.providers=default,legacy\n\
        sasl.jaas.config=OAuthBearerLoginModule required oauth.connect.timeout.seconds=5 \
        oauth.http.retries=2 oauth.access.token.location='DIR/token';\n";
    let resolve_ciphers = |suites| {
        let mut resolved =
            directory.resolve_properties(&format!("{text}ssl.cipher.suites={suites}"));
        assert!(!resolved.contains_key("replication.factor"));
        resolved.remove("ssl.cipher.suites")
    };
    assert_eq!(resolve_ciphers("TLS_AES_256_GCM_SHA384"), None);
    let mixed = resolve_ciphers("TLS_AES_256_GCM_SHA384, TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256");
    assert_eq!(mixed.unwrap(), "ECDHE-RSA-AES128-GCM-SHA256");
    assert_eq!(resolve_ciphers("HIGH:!aNULL").unwrap(), "HIGH:!aNULL");
}

#[test]
fn addressing_properties_apply_to_admin_client() {
    let text = "bootstrap.servers=a,[::1]:9093\nbroker.address.family=v6\nclient.id=c\n\
        metadata.recovery.strategy=none\nclient.dns.lookup=resolve_canonical_bootstrap_servers_only";
    let config = TestDirectory::new().load_config(text).unwrap().get_config();
    let network = &config.network;
    let addresses = network
        .bootstrap_addresses
        .iter()
        .map(|address| (&*address.host, address.port));
    assert_eq!(Vec::from_iter(addresses), [("a", 9092), ("::1", 9093)]);
    assert!(!network.allows_ip_address([127, 0, 0, 1].into()));
    assert!(network.resolves_canonical_names && !network.rebootstraps);
    assert_eq!(network.client_id, "c");
}

#[test]
fn unsecured_token_has_configured_claims() {
    let text = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n\
        enable.sasl.oauthbearer.unsecure.jwt=true\n\
        sasl.oauthbearer.config=principalClaimName=azp principal=admin scope=a,b lifeSeconds=600 extension_traceId=1";
    let token = TestDirectory::new()
        .load_config(text)
        .unwrap()
        .get_token()
        .unwrap();
    let payload = token.value.expose_secret().split('.').nth(1).unwrap();
    let claims: serde_json::Value =
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(payload).unwrap()).unwrap();
    let issued_at = claims["iat"].as_i64().unwrap();
    let expected = serde_json::json!({"azp": "admin", "scope": ["a", "b"], "iat": issued_at, "exp": issued_at + 600});
    assert_eq!(claims, expected);
    assert_eq!(token.extensions[0].0, "traceId");
}

#[test]
fn kcat_file_preserves_backslashes() {
    let text = format!("{PLAIN}sasl.password=a\\tb\\\nsasl.username=u\n");
    assert_eq!(
        TestDirectory::new().resolve_properties(&text)["sasl.password"],
        "a\\tb\\"
    );
}

#[test]
fn later_property_overrides_earlier_alias() {
    let jaas = "sasl.jaas.config=PlainLoginModule required username=u password=old;";
    let resolved =
        TestDirectory::new().resolve_properties(&format!("{PLAIN}{jaas}\nsasl.password=new"));
    assert_eq!(resolved["sasl.password"], "new");
}

#[test]
fn placeholders_expand_from_files_and_environment() {
    let directory = TestDirectory::new();
    directory.write_file("password", "${env:not} expanded\r\n");
    directory.write_file("secrets", "user = alice");
    directory.write_file("rack", "r1\n");
    let resolved = directory.resolve_properties(&format!(
        "{PLAIN}sasl.password.file=DIR/password\nsasl.username=${{file:DIR/secrets:user}}\n\
         client.id=${{env:CARGO_PKG_NAME}}-${{directory:DIR:rack}}"
    ));
    assert_eq!(resolved["sasl.password"], "${env:not} expanded");
    assert_eq!(resolved["sasl.username"], "alice");
    assert_eq!(resolved["client.id"], "kfresh-r1");
}

#[test]
#[rustfmt::skip]
fn errors_name_property_and_omit_value() {
    let directory = TestDirectory::new();
    directory.write_file("jks", [0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2]);
    let jaas = |entry| format!("{PLAIN}sasl.jaas.config={entry}");
    let oauth = |rest| format!("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n{rest}");
    let tls = |rest: &str| format!("security.protocol=SSL\n{rest}");
    directory.assert_rejected("\nsasl.pasword=hunter2", "line 2: unknown Kafka property sasl.pasword; did you mean sasl.password?");
    directory.assert_rejected("hunter2", "line 1: expected a Kafka property");
    directory.assert_rejected("security.protocol=hunter2", "must be PLAINTEXT, SSL");
    directory.assert_rejected("sasl.password=\"hunter2\"", "quotes would be part of the value");
    directory.assert_rejected("debug=hunter2", "debug: the value is not one");
    directory.assert_rejected("socket.timeout.ms=1", "in the range 10..300000");
    directory.assert_rejected("reconnect.backoff.ms=99999", "`reconnect.backoff.max.ms` must be");
    directory.assert_rejected("bootstrap.servers=a:1,u:hunter2@b:1", "entry 2: expected host:port");
    directory.assert_rejected("bootstrap.servers=a:99999", "the port must be");
    directory.assert_rejected("bootstrap.servers=SASL_SSL://a:1", "differs from security.protocol");
    directory.assert_rejected("sasl.password=hunter2", "no effect without security.protocol");
    directory.assert_rejected("sasl.password.file=hunter2", "sasl.password.file: cannot read the file");
    directory.assert_rejected("sasl.password=${env:KFRESH_NOT_SET}", "KFRESH_NOT_SET is not set");
    directory.assert_rejected("sasl.password=${vault:hunter2}", "the placeholders are");
    directory.assert_rejected("ssl.key.password=hunter2\\n", "Java and kcat read differently");
    directory.assert_rejected("sasl.login.callback.handler.class=com.acme.Login", "cannot run this Java class");
    directory.assert_rejected("security.protocol=SASL_SSL", "set sasl.mechanism");
    directory.assert_rejected(PLAIN, "PLAIN needs sasl.username");
    directory.assert_rejected(&jaas("PlainLoginModule required password=\"a\"hunter2\";"), "one final `;`");
    directory.assert_rejected(&jaas("PlainLoginModule required tokenauth=true;"), "tokenauth cannot be used");
    directory.assert_rejected(&jaas("com.acme.LoginModule required;"), "cannot run this login module");
    directory.assert_rejected(&oauth(""), "OAUTHBEARER needs");
    directory.assert_rejected(&oauth("sasl.oauthbearer.token.endpoint.url=hunter2"), "expected a URL");
    directory.assert_rejected(&oauth("sasl.oauthbearer.token.file=DIR/absent"), "cannot read the file");
    directory.assert_rejected(&tls("ssl.truststore.location=DIR/jks"), "the JKS store is truncated");
    directory.assert_rejected("securty.protocol=SSL", "did you mean security.protocol?");
    directory.assert_rejected("ssl.pinned.key=hunter2", "unknown Kafka property ssl.pinned.key");
    directory.assert_rejected(&tls("ssl.cipher.suites=hunter2"), "ssl.cipher.suites: no cipher");
    directory.assert_rejected(&tls("ssl.curves.list=hunter2"), "ssl.curves.list");
    for name in ["plugin.library.paths", "ssl.engine.id", "ssl.engine.location", "ssl.providers", "topic.blacklist"] {
        directory.assert_rejected(&tls(&format!("{name}=hunter2")), &format!("{name} is not supported"));
    }
    directory.assert_rejected(&tls("ssl.ca.location=DIR/absent"), "ssl.ca.location: cannot read the file");
    directory.assert_rejected(&tls("ssl.key.pem=hunter2"), "needs ssl.certificate.location");
    if !cfg!(feature = "kerberos") {
        directory.assert_rejected("security.protocol=SASL_SSL\nsasl.mechanism=GSSAPI", "--features kerberos");
    }
}

#[test]
fn all_keystore_formats_yield_same_identity() {
    let ca = CertifiedKey::create_ca("ca");
    let client = ca.issue_certificate("client");
    let encrypted_key = client
        .key
        .private_key_to_pem_pkcs8_passphrase(Cipher::aes_256_cbc(), b"open");
    let directory = TestDirectory::new();
    directory.write_file("ca.der", ca.certificate.to_der().unwrap());
    directory.write_file("cert", client.to_pem());
    directory.write_file("encrypted_key", encrypted_key.unwrap());
    directory.write_file("both", client.to_key_pem() + &client.to_pem());
    directory.write_file("p12", client.to_pkcs12("open"));
    let base = "security.protocol=SSL\nssl.truststore.location=DIR/ca.der\n";
    let encrypted_key = "ssl.certificate.location=DIR/cert\nssl.key.location=DIR/encrypted_key\n";
    for store in [
        format!("{encrypted_key}ssl.key.password=open"),
        "ssl.keystore.type=PEM\nssl.keystore.location=DIR/both".into(),
        "ssl.keystore.location=DIR/p12\nssl.keystore.password=open".into(),
        format!(
            "ssl.keystore.certificate.chain={}\nssl.keystore.key={}",
            client.to_pem().trim().replace('\n', " \\\n  "),
            client.to_key_pem().replace('\n', "")
        ),
    ] {
        let resolved = directory.resolve_properties(&format!("{base}{store}"));
        assert_eq!(resolved["ssl.ca.pem"], ca.to_pem());
        assert_eq!(resolved["ssl.certificate.pem"], client.to_pem());
        assert_eq!(resolved["ssl.key.pem"], client.to_key_pem());
    }
    directory.assert_rejected(
        &format!("{base}{encrypted_key}"),
        "encrypted, and has no password",
    );
    let wrong = format!("{base}ssl.keystore.location=DIR/p12\nssl.keystore.password=hunter2");
    directory.assert_rejected(&wrong, "password is missing or wrong");
}

#[test]
fn certificate_is_not_reloaded_until_key_matches() {
    let ca = CertifiedKey::create_ca("ca");
    let (old, new) = (ca.issue_certificate("old"), ca.issue_certificate("new"));
    let directory = TestDirectory::new();
    directory.write_file("cert", old.to_pem());
    directory.write_file("key", old.to_key_pem());
    let text = "security.protocol=SSL\nssl.certificate.location=DIR/cert\nssl.key.location=DIR/key";
    let connection = directory.load_config(text).unwrap();
    directory.write_file("cert", new.to_pem());
    assert_eq!(connection.refresh_revision(), 0);
    assert_eq!(
        get_properties(&connection)["ssl.certificate.pem"],
        old.to_pem()
    );
    directory.write_file("key", new.to_key_pem());
    assert_eq!(
        [connection.refresh_revision(), connection.refresh_revision()],
        [1, 1]
    );
    assert_eq!(
        get_properties(&connection)["ssl.certificate.pem"],
        new.to_pem()
    );
}

#[test]
fn old_and_new_passwords_are_both_redacted() {
    let directory = TestDirectory::new();
    directory.write_file("password", "long-secret");
    let text = format!("{PLAIN}sasl.username=u\nsasl.password.file=DIR/password");
    let connection = directory.load_config(&text).unwrap();
    directory.write_file("password", "long-secret-2");
    assert_eq!(connection.refresh_revision(), 1);
    assert_eq!(
        connection.redact_line("long-secret, long-secret-2"),
        "[redacted], [redacted]"
    );
}

#[test]
fn token_file_yields_subject_and_expiry() {
    let exp = crate::support::clock::read_wall_clock().0 / 1000 + 3600;
    let jwt = |exp| {
        let claims = format!(r#"{{"sub":"alice","exp":{exp}}}"#);
        format!("e30.{}.", URL_SAFE_NO_PAD.encode(claims))
    };
    let text = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n\
        sasl.oauthbearer.token.endpoint.url=file://DIR/token\n\
        sasl.jaas.config=OAuthBearerLoginModule required extension_logicalCluster='lkc-1';";
    let directory = TestDirectory::new();
    directory.write_file("token", jwt(exp) + "\n");
    let connection = directory.load_config(text).unwrap();
    let token = connection.get_token().unwrap();
    assert_eq!(
        (&*token.principal, token.expires),
        ("alice", Timestamp(exp * 1000))
    );
    let extensions = token
        .extensions
        .iter()
        .map(|(key, value)| (&**key, value.expose_secret()));
    assert_eq!(Vec::from_iter(extensions), [("logicalCluster", "lkc-1")]);
    assert_eq!(connection.redact_line(&jwt(exp)), "[redacted]");

    directory.write_file("token", jwt(1));
    let error = directory
        .load_config(text)
        .unwrap()
        .get_token()
        .err()
        .unwrap();
    assert_eq!(error.to_string(), "the newest token has expired");
}
