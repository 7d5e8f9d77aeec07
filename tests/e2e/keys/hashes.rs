//! Keys appear in output only as HMAC hashes.

use super::{HOT_KEY, create_hot_key_generator};
use crate::harness::kfresh::{Kfresh, KfreshBuilder};
use crate::harness::producer::Record;
use crate::harness::scenario::Scenario;

const SECRET: &str = "correct horse battery staple";

fn run_hash_key(settings: &KfreshBuilder, args: &[&str], input: &[u8]) -> String {
    let output = settings.run_with_input(&[&["hash-key"], args].concat(), input);
    output.assert_success().stdout.trim_end().to_owned()
}

#[test]
fn same_secret_gives_same_binary_key_hash_in_replicas_and_commands() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("orders", 2);
    let key = b"\x00\xff\xfe\x00\n";
    topic.send((0..200).map(|_| Record::keyed(key)));
    let scrape_key_hash = |settings: KfreshBuilder| {
        let ratio = topic.select_metric("kfresh_hot_key_ratio");
        let scrape = settings.window("1m").start().wait_for_series(&ratio);
        scrape.find_matching_samples(&ratio)[0]
            .get_label("key_hash")
            .to_owned()
    };
    let from_env = scenario.configure_kfresh().env("KFRESH_KEY_SECRET", SECRET);
    let file = scenario.write_file("secret", format!("{SECRET}\n"));

    let expected = run_hash_key(&from_env, &[], key);
    assert_eq!(scrape_key_hash(from_env.clone()), expected);
    assert_eq!(
        scrape_key_hash(
            scenario
                .configure_kfresh()
                .args(["--key-secret-file", &file])
        ),
        expected
    );
    let report = from_env.run(&["keys", "--json", &topic.name]).json();
    assert_eq!(report["traffic"]["hot_keys"][0]["hash"], expected);
    assert_ne!(
        scrape_key_hash(scenario.configure_kfresh()),
        scrape_key_hash(scenario.configure_kfresh())
    );
}

#[test]
fn no_raw_key_is_in_any_metric_log_reply_or_output() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("tenants", 6);
    let mut generate_record = create_hot_key_generator(3);
    let _writer = topic.produce_at_rate(500.0, move |n| match n % 50 {
        0 => Record::keyed(HOT_KEY).partition(n as i32 / 50 % 6),
        _ => generate_record(n),
    });
    let settings = scenario.configure_kfresh().args(["--log-level", "trace"]);
    let kfresh = settings.clone().start();
    kfresh.wait_for_series(&super::select_finding(&topic, "key_split"));
    kfresh.wait_for_series(
        &topic
            .select_metric("kfresh_hot_partition")
            .label("cause", "hot_key"),
    );

    let paths = [
        "/metrics",
        "/api/v1/topics",
        &format!("/api/v1/topics/{topic}"),
        "/api/v1/findings",
        "/api/v1/problems",
        &format!("/api/v1/keys?topic={topic}"),
    ];
    let mut texts: Vec<_> = paths
        .iter()
        .map(|path| {
            let response = kfresh.get(path);
            assert_eq!(response.status, 200, "{path}: {}", response.text());
            assert!(response.text().contains(&topic.name), "{path}");
            response.text().to_owned()
        })
        .collect();
    for args in [&["keys", &topic.name][..], &["keys", "--json", &topic.name]] {
        let output = settings.run(args).assert_exit_code(1);
        texts.extend([output.stdout, output.stderr]);
    }
    texts.push(kfresh.read_logs());
    for text in texts {
        assert!(!text.contains("example.com"), "{text}");
    }
}

#[test]
fn hash_key_computes_hmac_sha_256_and_strips_trailing_newline() {
    // Test case 1 of RFC 4231.
    let settings = Kfresh::builder().env("KFRESH_KEY_SECRET", "\x0b".repeat(20));
    for input in ["Hi There", "Hi There\n", "Hi There\r\n"] {
        assert_eq!(
            run_hash_key(&settings, &[], input.as_bytes()),
            "b0344c61d8db3853"
        );
    }
    assert_ne!(
        run_hash_key(&settings, &["--exact"], b"Hi There\n"),
        "b0344c61d8db3853"
    );
    let ten = 10_u32.to_be_bytes();
    assert_eq!(
        run_hash_key(&settings, &[], &ten),
        run_hash_key(&settings, &["--exact"], &ten)
    );
}

#[test]
fn hash_key_requires_secret_and_key() {
    let no_secret = Kfresh::builder()
        .run_with_input(&["hash-key"], b"order-1")
        .assert_exit_code(2);
    assert!(
        no_secret.stderr.contains("--key-secret-file"),
        "{}",
        no_secret.stderr
    );
    let settings = Kfresh::builder().env("KFRESH_KEY_SECRET", SECRET);
    let no_key = settings
        .run_with_input(&["hash-key"], b"\n")
        .assert_exit_code(2);
    assert!(no_key.stderr.contains("no key"), "{}", no_key.stderr);
}
