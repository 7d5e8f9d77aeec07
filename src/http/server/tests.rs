use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::listener::{DEFAULT_LIMITS, Limits, Server};
use crate::kafka::pki::CertifiedKey;
use crate::support::web_client::{self, TlsFiles};

const TEST_TIMEOUT: Duration = Duration::from_secs(90);
const TLS_CONFIG: &str = "tls_server_config:\n  cert_file: server\n  key_file: server\n";

struct TestServer {
    directory: TempDir,
    ca: CertifiedKey,
    address: SocketAddr,
    _shutdown_sender: Option<tokio::sync::oneshot::Sender<()>>,
}

fn build_runtime() -> Runtime {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_all().build().unwrap()
}

impl TestServer {
    fn start(config: &str, limits: Limits) -> anyhow::Result<Self> {
        let mut server = Self {
            directory: TempDir::new()?,
            ca: CertifiedKey::create_ca("ca"),
            address: "127.0.0.1:0".parse()?,
            _shutdown_sender: None,
        };
        server.write_file("ca", server.ca.to_pem());
        server.write_identity("server", &server.ca.issue_certificate("server"));
        let config = server.write_file("web.yml", config);
        let runtime = build_runtime();
        let mut listener = runtime.block_on(Server::bind(server.address, Some(&config)))?;
        server.address = listener.address()?;
        listener.limits = limits;
        let routes = Router::new()
            .route("/large", get(async || vec![0; 64 << 20]))
            .fallback(async || "ok");
        let (stop, stopped) = tokio::sync::oneshot::channel();
        server._shutdown_sender = Some(stop);
        thread::spawn(move || {
            runtime.spawn(listener.serve(routes));
            runtime.block_on(stopped)
        });
        Ok(server)
    }

    fn write_file(&self, name: &str, content: impl AsRef<[u8]>) -> std::path::PathBuf {
        let path = self.directory.path().join(name);
        std::fs::write(&path, content).unwrap();
        path
    }

    fn write_identity(&self, name: &str, identity: &CertifiedKey) -> std::path::PathBuf {
        self.write_file(name, identity.to_pem() + &identity.to_key_pem())
    }

    /// Returns the response's status code, or `None` if there was no response.
    fn get_status(
        &self,
        url: &str,
        identity: Option<&CertifiedKey>,
        credentials: &str,
    ) -> Option<u16> {
        let identity = identity.map(|identity| self.write_identity("client", identity));
        let tls = TlsFiles {
            ca_file: Some(&self.directory.path().join("ca")),
            cert_file: identity.as_deref(),
            key_file: None,
        };
        let url = url.replace("HOST", &self.address.to_string());
        let request = web_client::build_agent(tls, TEST_TIMEOUT).unwrap().get(url);
        let request = request.header(
            "Authorization",
            format!("Basic {}", STANDARD.encode(credentials)),
        );
        request
            .call()
            .ok()
            .map(|response| response.status().as_u16())
    }

    fn connect_and_send(&self, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
        stream.write_all(text.as_bytes()).unwrap();
        stream
    }
}

fn build_users_config(password: &str) -> String {
    format!(
        "basic_auth_users:\n  ann: {}\n",
        bcrypt::hash(password, 4).unwrap()
    )
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = crate::support::clock::now() + TEST_TIMEOUT;
    while !condition() {
        assert!(crate::support::clock::now() < deadline);
        thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn only_the_correct_password_is_accepted_before_and_after_it_is_cached() {
    let server = TestServer::start(&build_users_config("a:b"), DEFAULT_LIMITS).unwrap();
    for _ in 0..2 {
        for (credentials, status) in [
            ("ann:x", 401),
            ("bob:a:b", 401),
            ("", 401),
            ("ann:a:b", 200),
        ] {
            assert_eq!(
                server.get_status("http://HOST/metrics", None, credentials),
                Some(status),
                "{credentials}"
            );
        }
    }
}

#[test]
fn client_certificates_are_checked_and_probes_need_no_credentials() {
    let config = format!(
        "{TLS_CONFIG}  client_ca_file: ca\n  client_auth_type: RequireAndVerifyClientCert\n  \
         client_allowed_sans: [prometheus, 127.0.0.9]\n{}",
        build_users_config("pw")
    );
    let server = TestServer::start(&config, DEFAULT_LIMITS).unwrap();
    let get_status =
        |identity| server.get_status("https://HOST/metrics", Some(&identity), "ann:pw");
    assert_eq!(
        get_status(server.ca.issue_certificate("prometheus")),
        Some(200)
    );
    assert_eq!(
        get_status(server.ca.issue_ip_certificate("by-address", "127.0.0.9")),
        Some(200)
    );
    assert_eq!(get_status(server.ca.issue_certificate("other")), None);
    assert_eq!(
        get_status(CertifiedKey::create_ca("ca").issue_certificate("prometheus")),
        None
    );
    assert_eq!(
        server.get_status("https://HOST/metrics", None, "ann:pw"),
        None
    );
    assert_eq!(
        server.get_status("http://HOST/metrics", None, "ann:pw"),
        Some(400)
    );
    assert_eq!(
        server.get_status("http://HOST/healthz", None, ""),
        Some(200)
    );
    assert_eq!(server.get_status("http://HOST/readyz", None, ""), Some(200));
}

#[test]
fn certificates_and_passwords_are_reloaded_but_never_disabled() {
    let server = TestServer::start(
        &format!("{TLS_CONFIG}{}", build_users_config("old")),
        DEFAULT_LIMITS,
    )
    .unwrap();
    let get_status = |credentials| server.get_status("https://HOST/metrics", None, credentials);
    assert_eq!(get_status("ann:old"), Some(200));
    let next = CertifiedKey::create_ca("next");
    server.write_file("ca", next.to_pem());
    assert_eq!(get_status("ann:old"), None);
    server.write_identity("server", &next.issue_certificate("server"));
    server.write_file(
        "web.yml",
        format!("{TLS_CONFIG}{}", build_users_config("new")),
    );
    wait_until(|| get_status("ann:new") == Some(200));
    assert_eq!(get_status("ann:old"), Some(401));
    server.write_file("web.yml", TLS_CONFIG);
    thread::sleep(Duration::from_secs(5));
    assert_eq!(get_status(""), Some(401));
}

#[test]
fn protocol_options_and_headers_are_applied() {
    let config = format!(
        "{TLS_CONFIG}  max_version: TLS12\n  cipher_suites: [TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256]\n  \
         curve_preferences: [CurveP256, X25519]\n\
         http_server_config:\n  http2: true\n  headers:\n    X-Frame-Options: deny\n"
    );
    let server = TestServer::start(&config, DEFAULT_LIMITS).unwrap();
    let mut tls = openssl::ssl::SslConnector::builder(openssl::ssl::SslMethod::tls()).unwrap();
    tls.set_ca_file(server.directory.path().join("ca")).unwrap();
    let mut stream = tls
        .build()
        .connect("server", server.connect_and_send(""))
        .unwrap();
    assert_eq!(
        stream.ssl().current_cipher().unwrap().name(),
        "ECDHE-ECDSA-CHACHA20-POLY1305"
    );
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    assert!(
        std::io::read_to_string(stream)
            .unwrap()
            .contains("x-frame-options: deny")
    );
}

#[test]
fn web_config_errors_name_the_key_and_omit_passwords() {
    for (config, cause) in [
        (
            "basic_auth_users:\n  ann: hunter2",
            "web.yml:2: ann: expected a bcrypt hash",
        ),
        ("basic_auth_user: {}", "did you mean basic_auth_users?"),
        (
            "tls_server_config: {cert_file: absent}",
            "cert_file: cannot read the file",
        ),
        (
            "tls_server_config: {cert_file: ca, key_file: server}",
            "does not belong",
        ),
        (
            &format!("{TLS_CONFIG}  client_ca_file: ca"),
            "no effect without client_auth_type",
        ),
        (
            &format!("{TLS_CONFIG}  min_version: TLS10"),
            "expected TLS12 or TLS13",
        ),
    ] {
        let error = format!(
            "{:#}",
            TestServer::start(config, DEFAULT_LIMITS)
                .err()
                .expect(config)
        );
        assert!(error.contains(cause), "{error}");
        assert!(
            !error.contains("hunter2") && !error.contains(" errors"),
            "{error}"
        );
    }
}

#[test]
fn clients_that_stop_sending_or_reading_are_dropped() {
    let second = Duration::from_secs(1);
    let server = TestServer::start(
        TLS_CONFIG,
        Limits {
            request_timeout: second,
            // `response_timeout` is longer than the client's read timeout, so only the request
            // timeout can close the connection.
            response_timeout: TEST_TIMEOUT * 2,
            ..DEFAULT_LIMITS
        },
    )
    .unwrap();
    for partial_request in ["", "\x16\x03", "GET /healthz HT"] {
        server
            .connect_and_send(partial_request)
            .read_to_end(&mut Vec::new())
            .unwrap();
    }
    let server = TestServer::start(
        "",
        Limits {
            response_timeout: second,
            ..DEFAULT_LIMITS
        },
    )
    .unwrap();
    let mut stream = server.connect_and_send("GET /large HTTP/1.1\r\nHost: x\r\n\r\n");
    wait_until(|| stream.write_all(b"\r\n").is_err());
}

#[test]
fn connection_limit_closes_oldest_connection() {
    let limits = Limits {
        max_connections: 3,
        request_timeout: TEST_TIMEOUT * 2,
        response_timeout: TEST_TIMEOUT * 2,
    };
    let server = TestServer::start("", limits).unwrap();
    let mut idle = [(); 3].map(|()| server.connect_and_send(""));
    assert_eq!(
        server.get_status("http://HOST/healthz", None, ""),
        Some(200)
    );
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0);
}
