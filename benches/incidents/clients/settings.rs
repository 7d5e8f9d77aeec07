//! The settings and commands that every client understands.

use std::collections::BTreeMap;

use crate::scenario::Scenario;

#[derive(Clone, Copy, PartialEq)]
pub enum MemberCommand {
    Stop,
    Kill,
    Pause,
    Unsubscribe,
}

/// The settings of one member, which every client reads by the same names.
pub type Settings = BTreeMap<&'static str, String>;

pub fn format_arguments(settings: &Settings) -> Vec<String> {
    Vec::from_iter(
        settings
            .iter()
            .map(|(name, value)| format!("{name}={value}")),
    )
}

pub fn build_settings(brokers: &str, scenario: &Scenario, id: &str) -> Settings {
    let application = &scenario.application;
    let format_millis = |seconds: f64| format!("{:.0}", 1000.0 * seconds);
    let seed = scenario.seed ^ u64::from(crc32fast::hash(id.as_bytes()));
    Settings::from([
        ("id", id.into()),
        ("client", scenario.client.as_str().into()),
        ("brokers", brokers.into()),
        ("group", scenario.group.clone()),
        ("topics", scenario.list_topics().join(",")),
        ("seed", seed.to_string()),
        ("handling_ms", (1000.0 / application.capacity).to_string()),
        (
            "slow_handling_ms",
            (1000.0 / application.slow_capacity).to_string(),
        ),
        ("read_committed", application.read_committed.to_string()),
        ("leaves_on_crash", application.leaves_on_crash.to_string()),
        (
            "checkpoint_interval_ms",
            format_millis(application.checkpoint_seconds),
        ),
        (
            "restart_delay_ms",
            format_millis(application.restart_delay_seconds),
        ),
    ])
}
