//! Proxy selection for outgoing HTTP requests, and redaction of URL passwords.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::mock_server::{MockServer, format_response};
use crate::harness::kfresh::{Kfresh, KfreshBuilder};
use crate::harness::process::Output;
use crate::harness::producer::Record;
use crate::harness::scenario::Scenario;
use crate::harness::time::wait_for;

/// Pairs of a password as written in a URL, and as decoded.
const VALID_PASSWORDS: [(&str, &str); 5] = [
    ("s3cret@tail9", "s3cret@tail9"),
    ("s3cret tail9", "s3cret tail9"),
    ("s3cret%tail9", "s3cret%tail9"),
    ("s3cret:ü[tail9", "s3cret:ü[tail9"),
    ("s3cret%23%2F%3Ftail9", "s3cret#/?tail9"),
];
const AMBIGUOUS_PASSWORDS: [&str; 5] = [
    "s3cret#tail9",
    "s3cret?tail9",
    "s3cret/tail9",
    "s3cret@tail9/x",
    "s3cret://tail9",
];

fn clear_proxy_variables(mut kfresh: KfreshBuilder) -> KfreshBuilder {
    for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
        kfresh = kfresh.env(name, "").env(&name.to_uppercase(), "");
    }
    kfresh
}

fn build_kfresh() -> KfreshBuilder {
    clear_proxy_variables(Kfresh::builder())
}

fn configure_oidc(kfresh: KfreshBuilder, broker: &MockServer, url: &str) -> KfreshBuilder {
    let properties = format!(
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n\
         sasl.oauthbearer.client.id=id\nsasl.oauthbearer.client.secret=secret\n\
         sasl.oauthbearer.token.endpoint.url={url}"
    );
    (kfresh.brokers(&broker.address)).env("KFRESH_PROPERTIES", properties)
}

#[track_caller]
fn assert_no_password(output: &Output) {
    let text = format!("{output:?}");
    assert!(
        !text.contains("s3cret") && !text.contains("tail9"),
        "{text}"
    );
}

#[test]
fn proxy_is_selected_by_scheme_and_no_proxy() {
    let [origin, first, second] = [(); 3].map(|()| MockServer::start_failing_server());
    let servers = [("origin", &origin), ("first", &first), ("second", &second)];
    let cases = [
        ("http", "HTTPS_PROXY=first", "origin"),
        ("http", "https_proxy=first", "origin"),
        ("https", "HTTP_PROXY=first", "origin"),
        ("http", "HTTP_PROXY=first HTTPS_PROXY=second", "first"),
        ("https", "http_proxy=first https_proxy=second", "second"),
        ("http", "HTTP_PROXY=first http_proxy=second", "first"),
        ("http", "ALL_PROXY=first http_proxy=second", "second"),
        ("https", "all_proxy=first HTTP_PROXY=second", "first"),
        ("http", "HTTP_PROXY=first NO_PROXY=127.0.0.1", "origin"),
        ("http", "ALL_PROXY=first no_proxy=a,127.0.0.0/8", "origin"),
        ("https", "HTTPS_PROXY=first NO_PROXY=*", "origin"),
        ("http", "HTTP_PROXY=first NO_PROXY=origin", "origin"),
        ("http", "HTTP_PROXY=first NO_PROXY=second", "first"),
    ];
    for (scheme, variables, expected) in cases {
        let mut kfresh = build_kfresh();
        for (name, value) in variables.split(' ').filter_map(|text| text.split_once('=')) {
            let server = servers.iter().find(|(label, _)| *label == value);
            kfresh = kfresh.env(name, server.map_or(value, |(_, server)| &server.address));
        }
        let url = format!("{scheme}://ops:s3cret@{}", origin.address);
        assert_no_password(&kfresh.run(&["status", "--url", &url]).assert_exit_code(2));
        let contacted = wait_for("a request", || {
            let contacted = servers
                .iter()
                .filter(|(_, server)| !server.take_requests().is_empty());
            Some(contacted.map(|(label, _)| *label).collect::<Vec<_>>())
                .filter(|all| !all.is_empty())
        });
        assert_eq!(contacted, [expected], "{scheme} with {variables}");
    }
}

#[test]
fn redirect_selects_its_own_proxy_and_drops_credentials() {
    let [proxy, destination] = [(); 2].map(|()| MockServer::start_failing_server());
    let secure_url = format!("https://{}/", destination.address);
    let origin = MockServer::start(move |target| {
        let location = match target {
            "/first/second" => "third",
            "/first/third" => &secure_url,
            _ => "/first/second",
        };
        format_response(&format!("302 Found\r\nLocation: {location}"), "")
    });
    let kfresh = build_kfresh().env("HTTPS_PROXY", proxy.format_url());
    let url = format!("http://ops:s3cret@{}", origin.address);
    kfresh.run(&["status", "--url", &url]).assert_exit_code(2);

    let requests = origin.take_requests();
    let authorized = requests.iter().map(|head| head.contains("Basic "));
    assert_eq!(authorized.collect::<Vec<_>>(), [true, false, false]);
    let [tunnel] = &proxy.take_requests()[..] else {
        panic!("expected one request at the proxy");
    };
    assert!(tunnel.starts_with(&format!("CONNECT {} ", destination.address)));
    assert!(!tunnel.contains("Basic "), "{tunnel}");
}

#[test]
fn registry_and_token_endpoint_use_proxy_of_their_scheme() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 1);
    topic.send([Record::keyed("a").value([0, 0, 0, 0, 1, 2])]);
    for (variable, expects_proxy) in [("HTTPS_PROXY", false), ("HTTP_PROXY", true)] {
        let [origin, proxy, broker] = [(); 3].map(|()| MockServer::start_failing_server());
        let assert_route = || {
            let contacted = wait_for("a request", || {
                let contacted = [&origin, &proxy].map(|server| !server.take_requests().is_empty());
                contacted.contains(&true).then_some(contacted)
            });
            assert_eq!(contacted, [!expects_proxy, expects_proxy], "{variable}");
        };
        let kfresh =
            clear_proxy_variables(scenario.configure_kfresh()).env(variable, proxy.format_url());
        (kfresh.clone())
            .env("KFRESH_SCHEMA_REGISTRY_URL", origin.format_url())
            .run(&["audit", "--sequence-field", "version", &topic.name])
            .assert_exit_code(2);
        assert_route();
        let _daemon = configure_oidc(kfresh, &broker, &origin.format_url()).spawn();
        assert_route();
    }
}

#[test]
fn password_with_special_characters_reaches_only_its_host() {
    let [origin, proxy] = [(); 2].map(|()| MockServer::start_failing_server());
    for (written, decoded) in VALID_PASSWORDS {
        let expected = format!("Basic {}", BASE64_STANDARD.encode(format!("ops:{decoded}")));
        let format_url = |server: &MockServer| format!("http://ops:{written}@{}", server.address);
        let direct = build_kfresh().env("KFRESH_URL", format_url(&origin));
        let proxied = build_kfresh()
            .env("KFRESH_URL", origin.format_url())
            .env("HTTP_PROXY", format_url(&proxy));
        for (kfresh, server) in [(direct, &origin), (proxied, &proxy)] {
            assert_no_password(&kfresh.run(&["status"]).assert_exit_code(2));
            let requests = server.take_requests().concat();
            assert!(requests.contains(&expected), "{written}: {requests}");
            assert!(!requests.contains("s3cret"), "{requests}");
        }
    }
}

#[test]
fn url_with_ambiguous_host_is_rejected_without_its_password() {
    // As the proxy, it also records a request to a host that was parsed out of the password.
    let server = MockServer::start_failing_server();
    let kfresh = build_kfresh().env("ALL_PROXY", server.format_url());
    let urls = AMBIGUOUS_PASSWORDS.map(|text| format!("https://ops:{text}@{}", server.address));
    let truncated = "https://ops:s3cret".to_owned();
    assert_no_password(
        &kfresh
            .run(&["status", "--url", &truncated])
            .assert_exit_code(2),
    );
    for url in urls {
        let policy = format!("topics: {{orders: {{runbookUrl: '{url}'}}}}");
        let registry = (kfresh.clone()).env("KFRESH_SCHEMA_REGISTRY_URL", &url);
        let outputs = [
            kfresh.run(&["status", "--url", &url]),
            kfresh.clone().env("KFRESH_URL", &url).run(&["status"]),
            kfresh.clone().policy(policy).run(&["check"]),
            registry.brokers(&server.address).run(&["check"]),
            configure_oidc(kfresh.clone(), &server, &url).run(&["check"]),
        ];
        for output in outputs {
            assert_no_password(&output.assert_exit_code(2));
        }
    }
    assert_eq!(server.take_requests(), [""; 0]);
}

#[test]
fn proxy_with_ambiguous_host_fails_request() {
    let [origin, proxy, misparsed] = [(); 3].map(|()| MockServer::start_failing_server());
    for delimiter in ['#', '?', '/'] {
        // The user name is an IP address, and the password starts with a port number.
        let userinfo = format!("{}{delimiter}s3cret", misparsed.address);
        let output = build_kfresh()
            .env("http_proxy", format!("http://{userinfo}@{}", proxy.address))
            .run(&["status", "--url", &origin.format_url()])
            .assert_exit_code(2);
        assert_no_password(&output);
        assert!(output.stderr.contains("http_proxy: "), "{output:?}");
    }
    for server in [origin, proxy, misparsed] {
        assert_eq!(server.take_requests(), [""; 0]);
    }
}

#[test]
fn usage_error_does_not_quote_password() {
    let server = MockServer::start_failing_server();
    let url = format!("https://ops:s3cret#tail9@{}", server.address);
    let (attached, tail) = (format!("--observe={url}"), format!("x@{}", server.address));
    let cases: [&[&str]; 7] = [
        &[&url],
        &["check", &url],
        &["status", &attached],
        &["completions", &url],
        &["explain", "group", &url],
        &[
            "explain",
            "group",
            "--url",
            "https://ops:s3cret",
            "tail9",
            &tail,
        ],
        &["check", "--config", &url],
    ];
    for arguments in cases {
        let output = build_kfresh().run(arguments).assert_exit_code(2);
        assert_no_password(&output);
        assert!(output.stderr.contains("***"), "{output:?}");
    }
}
