//! kfresh's poller in the test process, for observations that are not exposed in any output.

use std::sync::Arc;

use kfresh::kafka::{ClientOptions, Connection, Poller};
use kfresh::model::{GroupOffsets, MonitorScope, Poll};
use kfresh::policy::Policy;

use super::time::wait_for;

pub struct TestPoller(Poller);

impl TestPoller {
    pub fn connect(brokers: &str) -> Self {
        let options = ClientOptions {
            cluster: "default".into(),
            connection: Arc::new(Connection::new(brokers, Vec::new()).unwrap()),
        };
        Self(Poller::connect(&options, MonitorScope::default()).unwrap())
    }

    /// Polls until a poll succeeds and satisfies `condition`.
    #[track_caller]
    pub fn wait_for_poll(&mut self, condition: impl Fn(&Poll) -> bool) -> Poll {
        let policy = Arc::new(Policy::default());
        wait_for("a matching poll", || {
            self.0.poll_cluster(&policy).ok().filter(&condition)
        })
    }
}

pub fn find_group<'a>(poll: &'a Poll, id: &str) -> Option<&'a GroupOffsets> {
    poll.groups.iter().find(|group| &*group.id == id)
}
