//! Configuration and policy: validation errors, reloading, violations, `check` and `init`.

mod check;
mod init;
mod reload;
mod violations;

use crate::harness::kfresh::Kfresh;
use crate::harness::process::TempDirectory;

#[test]
fn daemon_exits_2_and_lists_every_config_error() {
    let directory = TempDirectory::new();
    let config = directory.write_file("config.yaml", "brokers: 127.0.0.1:1\nwindw: 1m\n");
    let output = Kfresh::builder()
        .policy("topics:\n  orders:\n    ownr: shop\n    partitions: {count: many}\n")
        .run(&["run", "--config", &config, "--interval", "15"])
        .assert_exit_code(2);
    for expected in [
        "--interval: \"15\" is not a duration",
        "config.yaml:2: unknown key \"windw\"; did you mean window?",
        "policy.yaml:3: unknown key \"ownr\"; did you mean owner?",
        "policy.yaml:4: count: \"many\" is not a positive integer",
    ] {
        assert!(output.stderr.contains(expected), "{}", output.stderr);
    }
}

#[test]
fn help_and_errors_omit_secrets() {
    let kfresh = Kfresh::builder()
        .env("KFRESH_KEY_SECRET", "hunter2")
        .env("KFRESH_PROPERTIES", "sasl.password hunter2")
        .env("KFRESH_SCHEMA_REGISTRY_URL", "http://me:hunter2@localhost");
    let help = kfresh.run(&["run", "--help"]).assert_success().stdout;
    assert!(help.contains("KFRESH_PROPERTIES") && !help.contains("hunter2"));
    let error = kfresh
        .run(&["run", "--key-secret-file", "hunter2"])
        .assert_exit_code(2)
        .stderr;
    assert!(
        error.contains("--key-secret-file") && !error.contains("hunter2"),
        "{error}"
    );
}
