//! A parser for the Prometheus text format, and series selectors.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::Range;

use kfresh::analysis::policy_checks::PolicyRule;
use kfresh::metrics::catalog;
use kfresh::model::audit::Undecodable;
use kfresh::model::diagnosis::LateCause;
use kfresh::model::keys::SkewCause;
use kfresh::model::{Check, FetchPurpose, FindingKind, Operation, Reason, Status};

use super::time::now;

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub value: f64,
}

impl Sample {
    /// A label's value. As in Prometheus, an absent label is an empty one.
    pub fn get_label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", String::as_str)
    }

    fn parse(line: &str) -> Option<Self> {
        let (name, mut rest) = line.split_at(line.find(['{', ' '])?);
        let mut labels = BTreeMap::new();
        if let Some(inside) = rest.strip_prefix('{') {
            rest = inside;
            while !rest.starts_with('}') {
                let (label, quoted) = rest.split_once("=\"")?;
                let (value, after) = unquote_value(quoted)?;
                labels.insert(label.to_owned(), value);
                rest = after.strip_prefix(',').unwrap_or(after);
            }
            rest = &rest[1..];
        }
        let value = rest.split_whitespace().next()?.parse().ok()?;
        Some(Self {
            name: name.to_owned(),
            labels,
            value,
        })
    }
}

/// Splits the text after an opening quote into the value and what follows its closing quote.
fn unquote_value(text: &str) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut chars = text.chars();
    loop {
        match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' => value.push(chars.next().map(|c| if c == 'n' { '\n' } else { c })?),
            other => value.push(other),
        }
    }
}

fn write_series(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    labels: &BTreeMap<String, String>,
) -> fmt::Result {
    let labels: Vec<_> = labels
        .iter()
        .map(|(name, value)| format!("{name}={value:?}"))
        .collect();
    write!(f, "{name}{{{}}}", labels.join(","))
}

impl Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_series(f, &self.name, &self.labels)?;
        write!(f, " {}", self.value)
    }
}

/// A metric's name and some of its labels. Displays as PromQL.
#[derive(Clone, Debug)]
pub struct Selector {
    name: String,
    labels: BTreeMap<String, String>,
}

/// Selects every series of metric `name`.
pub fn select_metric(name: &str) -> Selector {
    Selector {
        name: name.into(),
        labels: BTreeMap::new(),
    }
}

impl Selector {
    pub fn label(mut self, name: &str, value: impl Display) -> Self {
        self.labels.insert(name.into(), value.to_string());
        self
    }

    pub fn topic(self, topic: impl Display) -> Self {
        self.label("topic", topic)
    }

    pub fn group(self, group: impl Display) -> Self {
        self.label("consumer_group", group)
    }

    pub fn partition(self, partition: i32) -> Self {
        self.label("partition", partition)
    }

    /// Panics unless the catalog has this metric, its labels and their enumerated values. A
    /// misspelled selector matches nothing, so a check for absence could never fail.
    #[track_caller]
    fn assert_in_catalog(&self) {
        if !self.name.starts_with("kfresh_") {
            return;
        }
        let Some(metric) = catalog::ALL.iter().find(|entry| entry.name == self.name) else {
            panic!("{self}: the catalog has no such metric");
        };
        // Info metrics also carry the labels that the policy defines.
        let has_policy_labels = metric.labels.contains(&"owner");
        for (label, value) in &self.labels {
            assert!(
                has_policy_labels || metric.labels.contains(&label.as_str()),
                "{self}: the metric has no label {label}"
            );
            assert!(
                list_label_values(label).is_none_or(|values| values.contains(value)),
                "{self}: {value:?} is not a value of the label {label}"
            );
        }
    }

    pub fn matches(&self, sample: &Sample) -> bool {
        sample.name == self.name
            && self
                .labels
                .iter()
                .all(|(n, value)| sample.get_label(n) == value)
    }
}

/// The values of an enumerated label, or `None` if the label holds free text.
fn list_label_values(label: &str) -> Option<Vec<String>> {
    fn to_strings(values: &[impl Display]) -> Vec<String> {
        values.iter().map(ToString::to_string).collect()
    }
    Some(match label {
        "cause" => [to_strings(LateCause::ALL), to_strings(SkewCause::ALL)].concat(),
        "check" => to_strings(Check::ALL),
        "kind" => to_strings(FindingKind::ALL),
        "operation" => to_strings(Operation::ALL),
        "purpose" => to_strings(FetchPurpose::ALL),
        "reason" => [
            to_strings(Reason::ALL),
            to_strings(Undecodable::ALL),
            to_strings(&["under_min_isr"]),
        ]
        .concat(),
        "rule" => to_strings(PolicyRule::ALL),
        "status" => to_strings(Status::ALL),
        _ => return None,
    })
}

impl Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_series(f, &self.name, &self.labels)
    }
}

/// One parsed metrics response. Displays up to 150 samples.
#[derive(Clone)]
pub struct Scrape {
    pub text: String,
    pub samples: Vec<Sample>,
}

impl Scrape {
    pub fn parse(text: &str) -> Self {
        let lines = text
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        let parse = |line| Sample::parse(line).unwrap_or_else(|| panic!("not a sample: {line}"));
        Self {
            text: text.to_owned(),
            samples: lines.map(parse).collect(),
        }
    }

    #[track_caller]
    pub fn find_matching_samples(&self, selector: &Selector) -> Vec<&Sample> {
        selector.assert_in_catalog();
        self.samples
            .iter()
            .filter(|sample| selector.matches(sample))
            .collect()
    }

    /// Returns the value of the matching series. Panics if several match.
    #[track_caller]
    pub fn get(&self, selector: &Selector) -> Option<f64> {
        let samples = self.find_matching_samples(selector);
        assert!(
            samples.len() <= 1,
            "{selector} matches several series: {samples:#?}"
        );
        samples.first().map(|sample| sample.value)
    }

    /// The value of the one matching series.
    #[track_caller]
    pub fn get_value(&self, selector: &Selector) -> f64 {
        match self.get(selector) {
            Some(value) => value,
            None => panic!("no {selector} in:\n{self}"),
        }
    }

    /// The sum over the matching series, which is 0 when there are none.
    pub fn sum(&self, selector: &Selector) -> f64 {
        self.find_matching_samples(selector)
            .iter()
            .map(|sample| sample.value)
            .sum()
    }

    pub fn contains(&self, selector: &Selector) -> bool {
        !self.find_matching_samples(selector).is_empty()
    }

    /// The end time of the latest poll, in Unix seconds, or 0 before the first poll.
    pub fn get_poll_time(&self) -> f64 {
        let polls =
            self.find_matching_samples(&select_metric("kfresh_last_poll_timestamp_seconds"));
        polls.iter().map(|sample| sample.value).fold(0.0, f64::max)
    }

    #[track_caller]
    pub fn assert_eq(&self, selector: &Selector, expected: f64) {
        let value = self.get_value(selector);
        assert!(
            value == expected,
            "{selector} is {value}, not {expected}, in:\n{self}"
        );
    }

    #[track_caller]
    pub fn assert_value_in_range(&self, selector: &Selector, low: f64, high: f64) {
        let value = self.get_value(selector);
        let inside = (low..=high).contains(&value);
        assert!(
            inside,
            "{selector} is {value}, not {low} to {high}, in:\n{self}"
        );
    }

    /// Asserts that the series is the age of an event within `event_time`, with a tolerance of one
    /// poll plus one second.
    #[track_caller]
    pub fn assert_age(&self, selector: &Selector, event_time: &Range<f64>) {
        let tolerance = 1.0
            + self.get_value(&select_metric("kfresh_poll_interval_seconds"))
            + self.get_value(&select_metric("kfresh_poll_duration_seconds"));
        let min_age = self.get_poll_time() - event_time.end - tolerance;
        self.assert_value_in_range(
            selector,
            min_age.max(0.0),
            now() - event_time.start + tolerance,
        );
    }

    #[track_caller]
    pub fn assert_series_absent(&self, selector: &Selector) {
        assert!(!self.contains(selector), "{selector} is in:\n{self}");
    }

    /// Asserts that the matching series are all 0, or that there are none.
    #[track_caller]
    pub fn assert_zero_or_absent(&self, selector: &Selector) {
        let has_nonzero = self
            .find_matching_samples(selector)
            .iter()
            .any(|sample| sample.value != 0.0);
        assert!(!has_nonzero, "{selector} is not 0 in:\n{self}");
    }
}

impl Display for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let samples = self
            .samples
            .iter()
            .filter(|sample| !sample.name.starts_with("process_"));
        samples
            .take(150)
            .try_for_each(|sample| writeln!(f, "{sample}"))
    }
}
