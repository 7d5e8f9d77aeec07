//! Retains the topology of a streams group, and schedules its requests.

use std::sync::Arc;
use std::time::Duration;

use crate::model::{Time, Topology};

const MAX_REFRESH_INTERVAL: Duration = Duration::from_secs(300);

pub struct TopologyCache {
    pub topology: Option<Arc<Topology>>,
    epoch: Option<i32>,
    epoch_changed_at: Time,
    requested_at: Time,
}

impl TopologyCache {
    pub fn new(now: Time) -> Self {
        Self {
            topology: None,
            epoch: None,
            epoch_changed_at: now,
            requested_at: now,
        }
    }

    /// Returns true, and records a request, if one is due. An application pushes its description some
    /// time after it joins, so the interval doubles from each change of the group `epoch`.
    pub fn start_request(&mut self, epoch: Option<i32>, now: Time) -> bool {
        if epoch.is_some() && epoch != self.epoch {
            (self.epoch, self.epoch_changed_at) = (epoch, now);
        }
        let interval = (self.requested_at - self.epoch_changed_at).min(MAX_REFRESH_INTERVAL);
        let is_due = now - self.requested_at >= interval;
        if is_due {
            self.requested_at = now;
        }
        is_due
    }

    /// Keeps the known sink topics if only the description is unavailable, as after a broker restart.
    pub fn set_topology(&mut self, topology: Topology) {
        let is_less_complete = self.topology.as_ref().is_some_and(|previous| {
            let [old, new] = [&**previous, &topology].map(|topology| {
                (topology.subtopologies.iter()).map(|subtopology| &subtopology.input_topics)
            });
            previous.has_sink_topics && !topology.has_sink_topics && old.eq(new)
        });
        if !is_less_complete {
            self.topology = Some(Arc::new(topology));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Subtopology;

    #[test]
    fn request_interval_doubles_up_to_its_limit_and_restarts_with_a_new_epoch() {
        let mut cache = TopologyCache::new(Time(0));
        let request_times = (0..1260).step_by(15).filter(|&seconds| {
            cache.start_request(Some(i32::from(seconds >= 1200)), Time(seconds * 1000))
        });
        assert_eq!(
            Vec::from_iter(request_times),
            [0, 15, 30, 60, 120, 240, 480, 780, 1080, 1200, 1215, 1230]
        );
    }

    #[test]
    fn sink_topics_are_retained_until_the_inputs_change() {
        let build_topology = |input: &str, has_sink_topics| Topology {
            has_sink_topics,
            subtopologies: vec![Subtopology {
                input_topics: vec![input.into()],
                output_topics: Vec::new(),
            }],
        };
        let mut cache = TopologyCache::new(Time(0));
        for (input, has_sinks, expected) in
            [("a", true, true), ("a", false, true), ("b", false, false)]
        {
            cache.set_topology(build_topology(input, has_sinks));
            assert_eq!(cache.topology.as_ref().unwrap().has_sink_topics, expected);
        }
    }
}
