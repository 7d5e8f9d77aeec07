//! Scores the notifications that Alertmanager sent.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::scenario::{Recipient, Scenario};
use crate::shared::table::{Total, format_optional_value, format_table};
use crate::shared::truth::Truth;

/// A notification with at least one firing alert.
pub struct Notification {
    at: f64,
    receiver: String,
    firing_alerts: Vec<Value>,
}

impl Notification {
    pub fn parse(receiver: String, body: &Value, at: f64) -> Option<Self> {
        let alerts = body["alerts"].as_array()?.iter();
        let firing_alerts =
            Vec::from_iter(alerts.filter(|alert| alert["status"] == "firing").cloned());
        (receiver != "nobody" && !firing_alerts.is_empty()).then_some(Self {
            at,
            receiver,
            firing_alerts,
        })
    }

    fn is_page(&self) -> bool {
        self.receiver.ends_with("-pager")
    }

    fn list_scenario_alerts(&self, scenario: &Scenario) -> Vec<&Value> {
        let topics = scenario.list_topics();
        let is_about_scenario = |alert: &&Value| {
            let get_label = |name: &str| alert["labels"][name].as_str();
            match (get_label("consumer_group"), get_label("topic")) {
                (Some(group), _) => group == scenario.group,
                (None, Some(topic)) => topics.iter().any(|other| other == topic),
                // An alert about the whole cluster.
                (None, None) => scenario.recipient == Recipient::Platform,
            }
        };
        self.firing_alerts
            .iter()
            .filter(is_about_scenario)
            .collect()
    }

    pub fn format_summary(&self) -> String {
        let names = BTreeSet::from_iter(self.firing_alerts.iter().map(get_alert_name));
        let names = Vec::from_iter(names).join(" + ");
        format!("{:.0} s: {names} to {}", self.at, self.receiver)
    }
}

fn get_alert_name(alert: &Value) -> &str {
    alert["labels"]["alertname"].as_str().unwrap_or_default()
}

fn get_alert_cause(alert: &Value) -> &str {
    match get_alert_name(alert) {
        "KafkaTransactionBlocking" => "open_transaction",
        "KafkaConsumerMissing" => "missing",
        "KafkaPartitionUnavailable" => "partition_unavailable",
        _ => alert["annotations"]["cause"].as_str().unwrap_or("none"),
    }
}

pub struct NotificationScore<'a> {
    scenario: &'a Scenario,
    truth: &'a Truth,
    notifications: Vec<&'a Notification>,
}

impl<'a> NotificationScore<'a> {
    pub fn new(scenario: &'a Scenario, truth: &'a Truth, all: &'a [Notification]) -> Self {
        let is_relevant =
            |notification: &&Notification| !notification.list_scenario_alerts(scenario).is_empty();
        Self {
            scenario,
            truth,
            notifications: all.iter().filter(is_relevant).collect(),
        }
    }

    fn list_pages(&self) -> Vec<&'a Notification> {
        let notifications = self.notifications.iter().copied();
        notifications
            .filter(|notification| notification.is_page())
            .collect()
    }

    /// Returns the first page, and the distinct causes that it reports for this scenario.
    fn find_first_page(&self) -> Option<(&'a Notification, BTreeSet<&'a str>)> {
        let page = *self.list_pages().first()?;
        let alerts = page.list_scenario_alerts(self.scenario);
        Some((page, alerts.into_iter().map(get_alert_cause).collect()))
    }

    fn is_cause_correct(&self) -> bool {
        self.find_first_page().is_some_and(|(page, causes)| {
            (causes.iter()).all(|cause| self.truth.accepts_cause(page.at, cause))
        })
    }

    fn is_owner_paged_once(&self) -> bool {
        let expected = self.scenario.get_expected_receiver();
        matches!(self.list_pages()[..], [page] if Some(&page.receiver) == expected.as_ref())
    }

    fn format_row(&self) -> Vec<String> {
        let first = self.find_first_page();
        let page = first.as_ref().map(|(page, _)| *page);
        let others = (self.notifications.iter())
            .filter(|other| !page.is_some_and(|page| std::ptr::eq(page, **other)))
            .map(|other| other.format_summary());
        let format_result = |passed| if passed { "yes" } else { "**no**" }.to_owned();
        let row = [
            self.scenario.group.clone(),
            format_optional_value(page.map(Notification::format_summary)),
            format_optional_value(page.and_then(|page| self.truth.get_cause(page.at))),
            format_optional_value(first.map(|(_, causes)| Vec::from_iter(causes).join(", "))),
            format_result(self.is_cause_correct()),
            format_result(self.is_owner_paged_once()),
            others.collect::<Vec<_>>().join("; "),
        ];
        // The scenario's name is redundant in its own row.
        let prefix = format!("to {}-", self.scenario.group);
        Vec::from_iter(row.iter().map(|cell| cell.replace(&prefix, "to ")))
    }
}

pub fn compute_totals(scores: &[NotificationScore]) -> Vec<Total> {
    let iter_scores =
        |is_healthy| (scores.iter()).filter(move |score| score.truth.is_healthy == is_healthy);
    vec![
        Total::from_results(
            "Incidents with the right cause at the first page",
            95,
            iter_scores(false).map(NotificationScore::is_cause_correct),
        ),
        Total::from_results(
            "Incidents that page the right owner once, and nobody else",
            100,
            iter_scores(false).map(NotificationScore::is_owner_paged_once),
        ),
        Total::from_results(
            "Healthy situations that notify nobody",
            100,
            iter_scores(true).map(|score| score.notifications.is_empty()),
        ),
    ]
}

/// Formats a table with one row per incident, and per healthy scenario that caused a notification.
pub fn format_notifications(scores: &[NotificationScore]) -> String {
    let listed =
        (scores.iter()).filter(|score| !score.truth.is_healthy || !score.notifications.is_empty());
    let header = [
        "Scenario",
        "First page",
        "Truth",
        "Cause",
        "Right cause",
        "Right owner once",
        "Other notifications",
    ];
    format_table(&header, listed.map(NotificationScore::format_row))
}
