//! Calls the engine's entry points in order, for the daemon, the commands and the simulation.

use std::sync::Arc;

use super::messages::{Actions, Observation, PollRequest, Request};
use super::state::{Engine, EngineOptions};
use crate::analysis::diagnosis::defer_causes;
use crate::model::{Snapshot, Time};
use crate::policy::Policy;

pub struct Driver(Engine);

impl Driver {
    pub fn new(options: EngineOptions, policy: Arc<Policy>) -> Self {
        Self(Engine::new(options, policy))
    }

    /// Withholds the causes that the polls so far cannot distinguish, instead of naming the likeliest.
    pub fn defer_causes(&mut self) {
        self.0.defers_causes = true;
    }

    /// Runs one poll, calling `execute` for each of its requests.
    pub fn run_poll(&mut self, mut execute: impl FnMut(Request) -> Observation) {
        let mut next_request = Some(Request::Poll(PollRequest {
            policy: self.0.policy.clone(),
            foreign_topics: self.0.plan_foreign_topics(),
        }));
        while let Some(request) = next_request {
            next_request = self.0.apply(execute(request));
        }
    }

    /// Applies an observation that arrived between polls.
    pub fn apply(&mut self, observation: Observation) {
        let request = self.0.apply(observation);
        debug_assert!(request.is_none(), "only run_poll can execute a request");
    }

    /// Evaluates the observations applied so far, and builds a snapshot of the result.
    pub fn evaluate(&mut self, now: Time) -> (Snapshot, Actions) {
        let actions = self.0.evaluate(now);
        let mut snapshot = self.0.build_snapshot(now);
        if let Some(last_poll) = snapshot.last_poll.filter(|_| self.0.defers_causes) {
            let first_poll = *self.0.first_poll_at.get_or_insert(last_poll);
            defer_causes(&mut snapshot, last_poll.seconds_since(first_poll));
        }
        self.0.record_history(&snapshot, &actions.findings);
        (snapshot, actions)
    }
}
