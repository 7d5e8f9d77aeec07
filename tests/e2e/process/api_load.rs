//! Limits on API requests, and their isolation from probes and scrapes.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use crate::harness::browser::Browser;
use crate::harness::kfresh::Kfresh;
use crate::harness::process::find_free_address;

#[test]
fn search_above_limit_is_rejected_with_limit_in_error() {
    let kfresh = Kfresh::builder().brokers(&find_free_address()).spawn();
    let join_words = |word_count| vec!["a"; word_count].join("+");
    for search in [join_words(16), "a".repeat(1024)] {
        assert_eq!(
            kfresh.get(&format!("/api/v1/groups?q={search}")).status,
            200
        );
    }
    for (search, expected) in [
        (join_words(17), "17 words; the limit is 16"),
        (join_words(30_000), "30000 words; the limit is 16"),
        ("a".repeat(1025), "1025 bytes; the limit is 1024"),
    ] {
        for route in ["groups", "groups/billing", "topics", "findings"] {
            let reply = kfresh.get(&format!("/api/v1/{route}?q={search}"));
            assert_eq!(reply.status, 400, "{route}");
            assert!(reply.text().contains(expected), "{}", reply.text());
        }
    }

    let expected = "17 words; the limit is 16";
    for source in [
        ["--url", &kfresh.address],
        ["--brokers", &find_free_address()],
    ] {
        let output = Kfresh::builder()
            .args(source)
            .args(["a"; 17])
            .run(&["status"])
            .assert_exit_code(2);
        assert!(output.stderr.contains(expected), "{output:?}");
    }
    let browser = Browser::start();
    browser.open_url(&kfresh.get_url(&format!("/#/groups?q={}", join_words(17))));
    browser.wait_for_text("main", expected);
}

#[test]
fn probes_and_scrapes_complete_before_earlier_api_requests() {
    let padding = "ü".repeat(100);
    let groups = (0..2000).map(|index| format!("  group-{index}-{padding}: {{}}\n"));
    let policy = format!("groups:\n{}", groups.collect::<String>());
    let builder = Kfresh::builder()
        .brokers(&find_free_address())
        .policy(policy);
    let kfresh = builder.interval("10m").window("1h").start();
    assert_eq!(kfresh.get("/metrics").status, 200);

    let send_request = |_| {
        let mut stream = TcpStream::connect(&kfresh.address).unwrap();
        (stream.write_all(b"GET /api/v1/groups?q=absent HTTP/1.0\r\n\r\n")).unwrap();
        stream.set_nonblocking(true).unwrap();
        stream
    };
    let streams: Vec<_> = (0..100).map(send_request).collect();
    assert_eq!(kfresh.get("/healthz").status, 200);
    assert_eq!(kfresh.get("/metrics").status, 200);
    let is_pending = |stream: &TcpStream| {
        (stream.peek(&mut [0])).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    };
    assert!(
        streams.iter().any(is_pending),
        "every API request completed first"
    );

    for mut stream in streams {
        stream.set_nonblocking(false).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        assert!(response.starts_with("HTTP/1.0 200"), "{response}");
    }
}
