//! The kfresh binary as a child process: the daemon and one-shot commands.
//!
//! Each run fails its test if a thread of kfresh panics, or if it overloads a broker.

use std::collections::BTreeMap;
use std::env;
use std::fmt::Display;
use std::net::TcpStream;
use std::ops::Range;
use std::process::{Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use super::http::{self, Response};
use super::load_check::assert_request_counters;
use super::process::{self, Output, Process, TempDirectory, find_free_address};
use super::proxy::{Proxy, is_plaintext};
use super::scrape::{Scrape, Selector, select_metric};
use super::time::{WAIT_TIMEOUT, millis, now, retry_until_ok, wait_until};

const POLICY_FILE: &str = "policy.yaml";
const IS_E2E_TEST: bool = matches!(env!("CARGO_CRATE_NAME").as_bytes(), b"e2e");

/// Passes settings as environment variables, so that flags in `args` override them.
#[derive(Clone)]
pub struct KfreshBuilder {
    binary: String,
    subcommand: String,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    policy: Option<String>,
    uses_proxy: bool,
}

impl KfreshBuilder {
    /// Runs the binary at `path` instead of the one that Cargo built.
    pub fn binary(mut self, path: &str) -> Self {
        self.binary = path.into();
        self
    }

    /// Sets the subcommand that [`Self::start`] runs. The default is `run`.
    pub fn subcommand(mut self, name: &str) -> Self {
        self.subcommand = name.into();
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl Display>) -> Self {
        self.args
            .extend(args.into_iter().map(|arg| arg.to_string()));
        self
    }

    pub fn env(mut self, name: &str, value: impl Display) -> Self {
        self.env.insert(name.into(), value.to_string());
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.env.remove(name);
        self
    }

    pub fn brokers(self, brokers: &str) -> Self {
        self.env("KFRESH_BROKERS", brokers)
    }

    /// Connects directly, for a test that asserts on the brokers' addresses. Only kfresh's own
    /// request counters are then checked.
    pub fn without_proxy(mut self) -> Self {
        self.uses_proxy = false;
        self
    }

    pub fn interval(self, interval: &str) -> Self {
        self.env("KFRESH_INTERVAL", interval)
    }

    pub fn window(self, window: &str) -> Self {
        self.env("KFRESH_WINDOW", window)
    }

    /// The text of the policy file.
    pub fn policy(mut self, yaml: impl Into<String>) -> Self {
        self.policy = Some(yaml.into());
        self
    }

    /// Starts the daemon and waits for its first poll to end.
    pub fn start(self) -> Kfresh {
        let mut kfresh = self.spawn();
        kfresh.wait_for_readiness();
        kfresh
    }

    /// Starts the daemon and waits only until it listens.
    pub fn spawn(mut self) -> Kfresh {
        let temp_directory = self.write_policy();
        let address = find_free_address();
        let (started_at, proxy) = (Instant::now(), self.start_proxy());
        let process = self.launch_process(&address, proxy.as_ref());
        Kfresh {
            process,
            proxy,
            started_at,
            address,
            settings: self,
            temp_directory,
        }
    }

    /// Runs a one-shot command, such as `["status", "--json"]`, to completion.
    pub fn run(&self, args: &[&str]) -> Output {
        self.run_with_input(args, b"")
    }

    pub fn run_with_input(&self, args: &[&str], input: &[u8]) -> Output {
        let mut settings = self.clone();
        let _temp_directory = settings.write_policy();
        let proxy = settings.start_proxy();
        let output = process::run_command(
            &mut settings.build_proxied_command(args, proxy.as_ref()),
            input,
        );
        assert_no_panic_or_load_violation(&output.stderr, proxy.as_ref());
        output
    }

    /// Starts a proxy that checks the load, if `KFRESH_BROKERS` is plaintext. Benchmarks get none,
    /// since it would change what they measure.
    fn start_proxy(&self) -> Option<Proxy> {
        let brokers = self.env.get("KFRESH_BROKERS")?;
        (self.uses_proxy && is_plaintext(brokers)).then(|| Proxy::start(brokers))
    }

    fn build_proxied_command(&self, args: &[&str], proxy: Option<&Proxy>) -> Command {
        let mut command = self.build_command(args);
        command.envs(proxy.map(|proxy| ("KFRESH_BROKERS", proxy.bootstrap())));
        command
    }

    fn write_policy(&mut self) -> TempDirectory {
        let temp_directory = TempDirectory::new();
        if let Some(yaml) = &self.policy {
            self.env.insert(
                "KFRESH_POLICY".into(),
                temp_directory.write_file(POLICY_FILE, yaml),
            );
        }
        temp_directory
    }

    pub(super) fn build_command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        for (name, _) in env::vars().filter(|(name, _)| name.starts_with("KFRESH_")) {
            command.env_remove(name);
        }
        // Disables the EC2 metadata lookup, so that no test obtains real credentials.
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        command.envs(&self.env).args(args).args(&self.args);
        command
    }

    fn launch_process(&self, address: &str, proxy: Option<&Proxy>) -> Process {
        let args = [&self.subcommand, "--listen", address];
        let mut process = Process::spawn(&mut self.build_proxied_command(&args, proxy));
        wait_until("kfresh to listen", || {
            process.assert_running();
            TcpStream::connect(address).is_ok()
        });
        process
    }
}

/// Panics if `stderr` contains a panic message or `proxy` recorded a load violation.
fn assert_no_panic_or_load_violation(stderr: &str, proxy: Option<&Proxy>) {
    if let Some(index) = stderr.find(" panicked at ") {
        let lines: Vec<_> = stderr[index..].lines().take(10).collect();
        panic!("a thread of kfresh{}", lines.join("\n"));
    }
    let violations = proxy.map(Proxy::get_load_violations).unwrap_or_default();
    assert!(
        violations.is_empty(),
        "kfresh overloaded a broker: {violations:?}"
    );
}

/// A running daemon, killed on drop. A failing test prints the tail of its log.
pub struct Kfresh {
    pub process: Process,
    /// The listen address, as `host:port`. A restart does not change it.
    pub address: String,
    proxy: Option<Proxy>,
    started_at: Instant,
    settings: KfreshBuilder,
    temp_directory: TempDirectory,
}

impl Kfresh {
    /// A builder with no settings. Most tests use `Scenario::configure_kfresh`.
    pub fn builder() -> KfreshBuilder {
        KfreshBuilder {
            binary: env!("CARGO_BIN_EXE_kfresh").into(),
            subcommand: "run".into(),
            args: Vec::new(),
            env: BTreeMap::new(),
            policy: None,
            uses_proxy: IS_E2E_TEST,
        }
    }

    pub fn get_url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        http::get(&self.get_url(path), &[]).expect("a response from kfresh")
    }

    #[track_caller]
    pub fn scrape(&self) -> Scrape {
        let response = self.get("/metrics");
        assert_eq!(response.status, 200, "{}", response.text());
        Scrape::parse(response.text())
    }

    pub fn read_logs(&self) -> String {
        self.process.read_logs()
    }

    /// Replaces the policy file configured by [`KfreshBuilder::policy`].
    pub fn write_policy(&self, yaml: &str) {
        self.temp_directory.write_file(POLICY_FILE, yaml);
    }

    /// Sends a signal by name, such as `HUP`.
    pub fn send_signal(&self, name: &str) {
        self.process.send_signal(name);
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn terminate(&mut self) -> ExitStatus {
        self.check_request_counters();
        self.send_signal("TERM");
        self.process.wait_for_exit()
    }

    /// Terminates the daemon if it is running, and starts it again on the same address.
    pub fn restart(&mut self) {
        if self.process.get_exit_status().is_none() {
            self.terminate();
        }
        assert_no_panic_or_load_violation(&self.read_logs(), self.proxy.as_ref());
        (self.started_at, self.proxy) = (Instant::now(), self.settings.start_proxy());
        self.process = self
            .settings
            .launch_process(&self.address, self.proxy.as_ref());
        self.wait_for_readiness();
    }

    /// Checks the request rates of unproxied brokers, if `/metrics` requires no credentials.
    fn check_request_counters(&self) {
        if IS_E2E_TEST
            && let Ok(response) = http::get(&self.get_url("/metrics"), &[])
            && response.status == 200
        {
            assert_request_counters(&Scrape::parse(response.text()), self.started_at.elapsed());
        }
    }

    pub fn wait_for_readiness(&mut self) {
        let url = self.get_url("/readyz");
        wait_until("kfresh's first poll", || {
            self.process.assert_running();
            http::is_ok(&url)
        });
    }

    /// Returns the first scrape that satisfies `condition`.
    #[track_caller]
    pub fn wait_until(
        &self,
        description: &str,
        mut condition: impl FnMut(&Scrape) -> bool,
    ) -> Scrape {
        let attempt = || {
            let scrape = self.scrape();
            if condition(&scrape) {
                Ok(scrape)
            } else {
                Err(scrape)
            }
        };
        match retry_until_ok(WAIT_TIMEOUT, attempt) {
            Ok(scrape) => scrape,
            Err(last) => panic!("timed out waiting for {description}. The last scrape:\n{last}"),
        }
    }

    /// Waits until there are matching series and their sum is `expected`.
    #[track_caller]
    pub fn wait_for_value(&self, selector: &Selector, expected: f64) -> Scrape {
        self.wait_for_value_in_range(selector, expected, expected)
    }

    #[track_caller]
    pub fn wait_for_min_value(&self, selector: &Selector, low: f64) -> Scrape {
        self.wait_for_value_in_range(selector, low, f64::INFINITY)
    }

    /// Waits until there are matching series and their sum is from `low` to `high`.
    #[track_caller]
    pub fn wait_for_value_in_range(&self, selector: &Selector, low: f64, high: f64) -> Scrape {
        self.wait_until(&format!("{selector} to be {low} to {high}"), |scrape| {
            scrape.contains(selector) && (low..=high).contains(&scrape.sum(selector))
        })
    }

    /// Waits until the series reaches `at_least` seconds, then calls [`Scrape::assert_age`].
    #[track_caller]
    pub fn wait_for_age(
        &self,
        selector: &Selector,
        at_least: f64,
        event_time: &Range<f64>,
    ) -> Scrape {
        let scrape = self.wait_for_min_value(selector, at_least);
        scrape.assert_age(selector, event_time);
        scrape
    }

    /// Waits until every partition of `group` has a lag and an age that is not just a lower bound.
    #[track_caller]
    pub fn wait_for_lag_and_age(&self, group: impl Display) -> Scrape {
        self.wait_for_value(
            &select_metric("kfresh_consumer_unmeasured_partitions").group(group),
            0.0,
        )
    }

    #[track_caller]
    pub fn wait_for_series(&self, selector: &Selector) -> Scrape {
        self.wait_until(&format!("{selector} to appear"), |scrape| {
            scrape.contains(selector)
        })
    }

    #[track_caller]
    pub fn wait_for_series_absence(&self, selector: &Selector) -> Scrape {
        self.wait_until(&format!("{selector} to be absent"), |scrape| {
            !scrape.contains(selector)
        })
    }

    /// Waits for `count` more successful polls. The second starts after this call, so it observes
    /// all earlier changes.
    #[track_caller]
    pub fn wait_for_polls(&self, count: usize) -> Scrape {
        let mut scrape = self.scrape();
        for _ in 0..count {
            let last = scrape.get_poll_time();
            scrape = self.wait_until("another poll", |next| next.get_poll_time() > last);
        }
        scrape
    }

    /// Calls `check` on every scrape until a poll ends `duration` from now. Returns the last
    /// scrape.
    #[track_caller]
    pub fn assert_for_duration(
        &self,
        duration: Duration,
        mut check: impl FnMut(&Scrape),
    ) -> Scrape {
        let end = now() + duration.as_secs_f64();
        while now() < end {
            check(&self.scrape());
            thread::sleep(millis(200));
        }
        self.wait_until("a poll after the duration", |scrape| {
            check(scrape);
            scrape.get_poll_time() >= end
        })
    }
}

impl Drop for Kfresh {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("The end of kfresh's log:\n{}", self.process.read_log_tail());
        } else {
            assert_no_panic_or_load_violation(&self.read_logs(), self.proxy.as_ref());
            self.check_request_counters();
        }
    }
}
