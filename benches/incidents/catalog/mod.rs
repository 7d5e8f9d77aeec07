//! Generates the scenarios of one seed.

mod capacity;
mod failures;
mod healthy;

use std::ops::Range;

use fastrand::Rng;

use crate::scenario::{Application, Client, ExtraReplicas, Recipient, Scenario, Step, Trigger};

/// The run duration in seconds, which covers every scenario's backlog and notification.
pub const RUN_SECONDS: f64 = 1080.0;

const ANY_OBJECTIVE: &[u64] = &[60, 120, 300];
/// The freshness objectives, in seconds, for scenarios with a second phase after the notification.
const SHORT_OBJECTIVES: &[u64] = &[60, 120];
const LONG_OBJECTIVES: &[u64] = &[120, 300];

pub fn generate_scenarios(seed: u64) -> Vec<Scenario> {
    let mut catalog = Catalog {
        random: Rng::with_seed(seed),
        scenarios: Vec::new(),
    };
    capacity::add_scenarios(&mut catalog);
    failures::add_scenarios(&mut catalog);
    healthy::add_scenarios(&mut catalog);
    for scenario in &mut catalog.scenarios {
        scenario.steps.sort_by(|a, b| a.0.total_cmp(&b.0));
    }
    catalog.scenarios
}

struct Catalog {
    random: Rng,
    scenarios: Vec<Scenario>,
}

impl Catalog {
    fn generate_random_number(&mut self, range: Range<f64>) -> f64 {
        range.start + self.random.f64() * (range.end - range.start)
    }

    fn generate_onset_seconds(&mut self) -> f64 {
        self.generate_random_number(60.0..120.0)
    }

    /// Returns a healthy group at 15% to 30% of its capacity, with equally loaded members.
    fn generate_scenario(
        &mut self,
        client: Client,
        name: &str,
        member_count: u32,
        objectives: &[u64],
    ) -> Scenario {
        let capacity = match client {
            // A batch of 500 records must be processed within the 30 s acquisition lock.
            Client::Share => self.generate_random_number(24.0..28.0),
            _ => self.generate_random_number(6.0..14.0),
        };
        Scenario {
            group: format!("{}-{name}", client.as_str()),
            client,
            application: Application {
                capacity,
                slow_capacity: capacity,
                ..Application::default()
            },
            member_count,
            topic_count: 1,
            partition_count: match member_count {
                0 | 1 => self.random.u32(2..=6),
                _ => member_count * self.random.u32(1..=3),
            },
            extra_replicas: ExtraReplicas::None,
            rate: capacity
                * f64::from(member_count.max(1))
                * self.generate_random_number(0.15..0.3),
            freshness_seconds: objectives[self.random.usize(..objectives.len())],
            steps: Vec::new(),
            causes: Vec::new(),
            recipient: Recipient::Nobody,
            scores_catch_up: false,
            seed: self.random.u64(..1 << 32),
        }
    }

    /// Adds `scenario` as an incident whose first cause starts with `step`.
    fn add_incident(
        &mut self,
        mut scenario: Scenario,
        onset: f64,
        step: Step,
        cause: &'static str,
    ) {
        scenario.steps.push((onset, step));
        scenario.causes.insert(0, (Trigger::At(onset), cause));
        if scenario.recipient == Recipient::Nobody {
            scenario.recipient = Recipient::GroupOwner;
        }
        self.scenarios.push(scenario);
    }
}

fn compute_total_capacity(scenario: &Scenario) -> f64 {
    scenario.application.capacity * f64::from(scenario.member_count)
}
