//! Exponential back-off after the failures that cost time or bytes.

use std::time::Duration;

use foldhash::HashMap;

use crate::model::{BrokerId, LogPosition, Name, Offset, Partition, Reason, Time};

pub const MAX_DELAY: Duration = Duration::from_secs(300);

/// The reads that a failure suspends.
#[derive(Clone, Copy)]
pub enum FailureScope {
    Broker,
    /// The failed offset and all lower ones. Higher offsets may be in the broker's local storage.
    Partition,
    Offset,
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Broker(BrokerId),
    Partition(Name, Partition),
    Offset(Name, Partition, Offset),
}

impl Key {
    fn new(scope: FailureScope, position: &LogPosition) -> Self {
        let (topic, partition) = (position.topic.clone(), position.partition);
        match scope {
            FailureScope::Broker => Self::Broker(position.leader),
            FailureScope::Partition => Self::Partition(topic, partition),
            FailureScope::Offset => Self::Offset(topic, partition, position.offset),
        }
    }
}

struct Failure {
    reason: Reason,
    /// The highest suspended offset.
    max_offset: Offset,
    delay: Duration,
    retry_at: Time,
}

pub struct Backoff {
    poll_interval: Duration,
    failures: HashMap<Key, Failure>,
}

impl Backoff {
    /// The first delay is twice `poll_interval`.
    pub fn new(poll_interval: Duration) -> Self {
        Self {
            poll_interval,
            failures: HashMap::default(),
        }
    }

    /// Returns the reason of a failure that suspends reads at `position`.
    pub fn find_failure(&self, position: &LogPosition, now: Time) -> Option<Reason> {
        use FailureScope::*;
        if self.failures.is_empty() {
            return None;
        }
        [Broker, Partition, Offset]
            .into_iter()
            .filter_map(|scope| self.failures.get(&Key::new(scope, position)))
            .find(|failure| now < failure.retry_at && position.offset <= failure.max_offset)
            .map(|failure| failure.reason)
    }

    pub fn record_failure(
        &mut self,
        scope: FailureScope,
        position: &LogPosition,
        reason: Reason,
        now: Time,
    ) {
        let max_offset = match scope {
            FailureScope::Broker => Offset(i64::MAX),
            _ => position.offset,
        };
        let failure = (self.failures.entry(Key::new(scope, position))).or_insert(Failure {
            reason,
            max_offset,
            delay: self.poll_interval,
            retry_at: now,
        });
        (failure.reason, failure.max_offset) = (reason, failure.max_offset.max(max_offset));
        // Concurrent failed reads count as one failure.
        if now >= failure.retry_at {
            failure.delay = (failure.delay * 2).min(MAX_DELAY);
            failure.retry_at = now + failure.delay;
        }
    }

    /// Removes the failures that have not recurred since their retry was due.
    pub fn remove_expired_failures(&mut self, now: Time) {
        self.failures
            .retain(|_, failure| now < failure.retry_at + MAX_DELAY);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::TopicId;

    fn build_position(leader: BrokerId, partition: u32, offset: i64) -> LogPosition {
        LogPosition {
            topic: "orders".into(),
            topic_id: TopicId::default(),
            partition: Partition(partition),
            leader,
            offset: Offset(offset),
        }
    }

    #[test]
    fn delay_doubles_up_to_maximum_and_resets_after_expiry() {
        let position = build_position(1, 0, 7);
        let (mut backoff, mut now) = (Backoff::new(Duration::from_secs(15)), Time(0));
        for (idle_seconds, expected_seconds) in [
            (0, 30),
            (0, 60),
            (0, 120),
            (0, 240),
            (0, 300),
            (0, 300),
            (300, 30),
        ] {
            now = now + Duration::from_secs(idle_seconds);
            backoff.remove_expired_failures(now);
            for _ in 0..2 {
                backoff.record_failure(FailureScope::Partition, &position, Reason::Timeout, now);
            }
            now = now + Duration::from_secs(expected_seconds);
            let earlier = now - Duration::from_millis(1);
            assert_eq!(
                backoff.find_failure(&position, earlier),
                Some(Reason::Timeout)
            );
            assert_eq!(backoff.find_failure(&position, now), None);
        }
    }

    #[test]
    fn failure_suspends_only_reads_in_its_scope() {
        let positions = [(1, 0, 7), (1, 0, 6), (1, 0, 8), (1, 1, 7), (2, 2, 7)]
            .map(|(leader, partition, offset)| build_position(leader, partition, offset));
        for (scope, expected) in [
            (FailureScope::Offset, [true, false, false, false, false]),
            (FailureScope::Partition, [true, true, false, false, false]),
            (FailureScope::Broker, [true, true, true, true, false]),
        ] {
            let mut backoff = Backoff::new(Duration::from_secs(15));
            backoff.record_failure(scope, &positions[0], Reason::Timeout, Time(0));
            let is_suspended = |position| backoff.find_failure(position, Time(1)).is_some();
            assert_eq!(positions.each_ref().map(is_suspended), expected);
        }
    }
}
