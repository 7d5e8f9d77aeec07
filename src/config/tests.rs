use std::time::Duration;

use clap::Args;
use tempfile::TempDir;

use super::*;
use crate::model::Shard;
use crate::monitor::MonitorOptions;
use crate::support::key_hasher::KeyHasher;

/// A directory whose path replaces `DIR` in arguments and variables.
struct Fixture(TempDir);

fn create_fixture(files: &[(&str, &str)]) -> Fixture {
    let directory = TempDir::new().unwrap();
    for (name, text) in files {
        std::fs::write(directory.path().join(name), text).unwrap();
    }
    Fixture(directory)
}

impl Fixture {
    fn parse_flags(&self, args: &str, variables: &[(&str, &str)]) -> Flags {
        let expand = |text: &str| text.replace("DIR", self.0.path().to_str().unwrap());
        let command = Flags::augment_args(clap::Command::new("t").no_binary_name(true));
        let matches = command.try_get_matches_from(args.split_whitespace().map(expand));
        let variables = variables
            .iter()
            .map(|(name, value)| (name.into(), expand(value).into()));
        Flags::new(&matches.unwrap(), variables)
    }

    fn load_cluster(&self, args: &str, variables: &[(&str, &str)]) -> MonitorOptions {
        self.parse_flags(args, variables)
            .load_single_cluster()
            .unwrap()
    }

    fn get_load_error(&self, args: &str, variables: &[(&str, &str)]) -> String {
        let error = self
            .parse_flags(args, variables)
            .load_single_cluster()
            .err()
            .unwrap();
        format!("{error:#}")
    }
}

fn get_property(cluster: &MonitorOptions, name: &str) -> String {
    let properties = cluster.client.connection.get_properties();
    properties
        .into_iter()
        .rfind(|(key, _)| key == name)
        .unwrap()
        .1
}

#[test]
fn only_brokers_are_required() {
    let settings = create_fixture(&[])
        .parse_flags("--brokers localhost:1", &[])
        .load_settings()
        .unwrap();
    let cluster = &settings.clusters[0];
    assert_eq!(settings.listen.to_string(), "127.0.0.1:9408");
    assert_eq!(
        (
            cluster.engine.timing.interval.as_secs(),
            cluster.engine.timing.window.as_secs()
        ),
        (15, 300)
    );
    assert_eq!(
        (
            &*cluster.engine.cluster,
            cluster.fetch_budget.bytes_per_second
        ),
        ("default", 1 << 20)
    );
    assert!(cluster.audit.key_hasher.is_random);
    assert!(
        create_fixture(&[])
            .get_load_error("", &[])
            .contains("--brokers")
    );
}

#[test]
fn flags_override_the_environment_which_overrides_the_file() {
    let file = "brokers: [localhost:1, localhost:2]\ninterval: 1s\nwindow: 1m\ngap-expiry: 1m\n\
                properties: {client.id: file, client.rack: file}";
    let variables = [
        ("KFRESH_CONFIG", "DIR/c.yaml"),
        ("KFRESH_INTERVAL", "2s"),
        ("KFRESH_WINDOW", "2m"),
        ("KFRESH_GAP_EXPIRY", ""),
        ("KFRESH_PROPERTIES", "client.id=variable"),
    ];
    let cluster = create_fixture(&[("c.yaml", file)])
        .load_cluster("--interval 3s -X client.id=a=b", &variables);
    let durations = [
        cluster.engine.timing.interval,
        cluster.engine.timing.window,
        cluster.audit.gap_expiry,
    ];
    assert_eq!(durations, [3, 120, 60].map(Duration::from_secs));
    assert_eq!(
        get_property(&cluster, "bootstrap.servers"),
        "localhost:1,localhost:2"
    );
    assert_eq!(get_property(&cluster, "client.id"), "a=b");
    assert_eq!(get_property(&cluster, "client.rack"), "file");
}

#[test]
fn the_last_flag_wins_and_an_empty_flag_unsets_the_file_value() {
    let fixture = create_fixture(&[("c.yaml", "policy: absent.yaml\nbrokers: localhost:1")]);
    let args = "--config DIR/c.yaml --interval 1s --interval 2s --policy=";
    let cluster = fixture.load_cluster(args, &[]);
    assert_eq!(
        (
            cluster.engine.timing.interval.as_secs(),
            cluster.policy_path
        ),
        (2, None)
    );
}

#[test]
fn a_flag_can_turn_off_a_switch() {
    let is_enabled = |args: &str| {
        let variables = [
            ("KFRESH_ROLLUP_ONLY", "true"),
            ("KFRESH_BROKERS", "localhost:1"),
        ];
        create_fixture(&[])
            .parse_flags(args, &variables)
            .load_settings()
            .unwrap()
            .exposition
            .rollup_only
    };
    assert_eq!(
        [
            is_enabled(""),
            is_enabled("--rollup-only"),
            is_enabled("--rollup-only=false")
        ],
        [true, true, false]
    );
}

const TWO_CLUSTERS: &str = "
interval: 5s
exclude-topics: [tmp-*]
clusters:
  east: {brokers: 'localhost:1', policy: east.yaml}
  west: {brokers: 'localhost:2', interval: 7s, exclude-topics: []}
";

#[test]
fn each_cluster_has_its_own_policy_and_overrides() {
    let fixture = create_fixture(&[
        ("c.yaml", TWO_CLUSTERS),
        ("east.yaml", "topics: {orders: }"),
    ]);
    let clusters = fixture
        .parse_flags("--config DIR/c.yaml", &[])
        .load_settings()
        .unwrap()
        .clusters;
    let actual = clusters.iter().map(|cluster| {
        let declared = cluster
            .policy
            .resolve_topic_policy("orders")
            .routing
            .declared;
        (
            &*cluster.engine.cluster,
            cluster.engine.timing.interval.as_secs(),
            declared,
            cluster.engine.scope.topics.allows("tmp-1"),
        )
    });
    assert!(actual.eq([("east", 5, true, false), ("west", 7, false, true)]));
    assert_eq!(
        &*fixture
            .load_cluster("--config DIR/c.yaml --cluster-name west", &[])
            .engine
            .cluster,
        "west"
    );
    for (args, expected) in [
        ("", "pick a cluster with --cluster-name: east, west"),
        ("--cluster-name north", "has east, west, but no north"),
        ("--brokers localhost:3", "every cluster"),
    ] {
        assert!(
            fixture
                .get_load_error(&format!("--config DIR/c.yaml {args}"), &[])
                .contains(expected)
        );
    }
}

#[test]
fn every_error_is_reported_at_once_with_its_source() {
    let file = "intervall: 5s\nwindow: 300\npolicy: p.yaml\nclusters:\n  a:\n    listen: ':1'";
    let fixture = create_fixture(&[("c.yaml", file), ("p.yaml", "topic: {}")]);
    let args = "--config DIR/c.yaml --shard 4/4 --gap-expiry 5M -X hunter2";
    let message = fixture.get_load_error(args, &[("KFRESH_READ_RECORDS", "declard")]);
    for expected in [
        "c.yaml:1: unknown key \"intervall\"; did you mean interval?",
        "c.yaml:2: window: \"300\" is not a duration",
        "c.yaml:6: listen: belongs at the top level",
        "p.yaml:1: unknown key \"topic\"; did you mean topics?",
        "--shard: \"4/4\" is not I/N",
        "--gap-expiry: \"5M\" is not a duration",
        "-X: expected property=value",
        "KFRESH_READ_RECORDS: \"declard\" is not one of all, declared, none",
    ] {
        assert!(message.contains(expected), "no {expected} in {message}");
    }
    assert!(!message.contains("hunter2"));
}

#[test]
fn the_key_secret_is_the_same_from_a_file_or_a_variable() {
    let fixture = create_fixture(&[
        ("s", "pepper\r\n"),
        ("blank", "\n"),
        ("c.yaml", "key-secret-file: blank"),
    ]);
    let hash = |args, variables| {
        let hasher = fixture
            .parse_flags(args, variables)
            .load_configured_hasher();
        hasher.map(|hasher| hasher.map(|hasher| hasher.compute_hmac(b"k")))
    };
    let expected = Some(KeyHasher::new(b"pepper").compute_hmac(b"k"));
    let (pepper, salt) = (
        [("KFRESH_KEY_SECRET", "pepper")],
        [("KFRESH_KEY_SECRET", "salt")],
    );
    assert_eq!(hash("--key-secret-file DIR/s", &salt).unwrap(), expected);
    assert_eq!(hash("--config DIR/c.yaml", &pepper).unwrap(), expected);
    assert_eq!(hash("", &[]).unwrap(), None);
    for empty in [
        hash("--config DIR/c.yaml", &[]),
        hash("", &[("KFRESH_KEY_SECRET", "")]),
    ] {
        assert!(empty.unwrap_err().to_string().ends_with("is empty"));
    }
}

#[test]
fn registry_credentials_never_come_from_the_command_line() {
    let fixture = create_fixture(&[]);
    let args = "--brokers localhost:1 --schema-registry-url";
    let variables = [("KFRESH_SCHEMA_REGISTRY_BASIC_AUTH", "me:hunter2\n")];
    let cluster = fixture.load_cluster(&format!("{args} http://localhost:2/"), &variables);
    assert_eq!(cluster.registry.unwrap().basic_auth.unwrap(), "me:hunter2");
    let message = fixture.get_load_error(&format!("{args} http://me:hunter2@localhost:2"), &[]);
    assert!(message.contains("not the URL") && !message.contains("hunter2"));
}

#[test]
fn filters_take_globs_and_regexes_and_exclusion_wins() {
    let args = "--brokers localhost:1 --include-topics a-*,/^b{1,2}$/ --include-topics c \
                --exclude-topics /tmp/";
    let topics = create_fixture(&[])
        .load_cluster(args, &[])
        .engine
        .scope
        .topics;
    let names = ["a-1", "a-tmp-1", "xa-1", "bb", "bbb", "c"];
    let allowed: Vec<_> = names
        .into_iter()
        .filter(|name| topics.allows(name))
        .collect();
    assert_eq!(allowed, ["a-1", "bb", "c"]);
    for pattern in ["^a.*", ".*", "/a(/", "/a"] {
        let message =
            create_fixture(&[]).get_load_error(&format!("--exclude-groups {pattern}"), &[]);
        assert!(message.starts_with("--exclude-groups: "), "{message}");
    }
}

#[test]
fn a_shard_may_be_a_pod_name() {
    assert_eq!(
        Shard::parse("kfresh-eu-2/4"),
        Ok(Shard { index: 2, count: 4 })
    );
    for invalid in ["-1/4", "0/0", "2", "kfresh/4"] {
        assert!(Shard::parse(invalid).is_err(), "{invalid}");
    }
}

#[test]
fn a_file_over_the_size_limit_is_rejected() {
    let fixture = create_fixture(&[("c.yaml", &"#".repeat((4 << 20) + 1))]);
    assert!(
        fixture
            .get_load_error("--config DIR/c.yaml", &[])
            .contains("c.yaml: the file is over 4 MiB")
    );
}

#[test]
fn the_manual_lists_every_flag_with_its_default() {
    let manual = include_str!("../../docs/configuration.md");
    for option in layer::get_option_arguments() {
        let start = format!("| `--{}`", layer::get_key(option));
        let defaults = option.get_default_values();
        let default = defaults.first().map_or("", |text| text.to_str().unwrap());
        let row = manual.lines().find(|line| line.starts_with(&start));
        assert!(row.is_some_and(|row| row.contains(default)), "{start}");
    }
}
