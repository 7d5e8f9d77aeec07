//! Detects log truncation from leader epochs, even if new records reuse the lost offsets.

use super::state::Engine;
use crate::model::{EpochQuery, Finding, FindingKind, Offset, Partition, Poll, Reason};

impl Engine {
    /// Returns a query for each partition whose leader epoch changed since its previous sample.
    pub(super) fn plan_epoch_queries(&self, poll: &Poll) -> Vec<EpochQuery> {
        let mut queries = Vec::new();
        for metadata in &poll.topics {
            let topic = self
                .topics
                .get(&metadata.name)
                .filter(|topic| topic.id == metadata.id);
            let logs = topic.map_or(&[][..], |topic| &topic.logs);
            let partitions = (0..)
                .map(Partition)
                .zip(logs.iter().zip(&metadata.partitions));
            queries.extend(partitions.filter_map(|(partition, (log, current))| {
                Some(EpochQuery {
                    epoch: log.find_ended_epoch(current.high_watermark.ok()?)?,
                    topic: metadata.name.clone(),
                    partition,
                    leader: current.leader?,
                })
            }));
        }
        queries
    }

    /// After a transient error, the partition's sample in `poll` is discarded, so that the next
    /// poll repeats the query.
    pub(super) fn apply_epoch_end_offsets(
        &mut self,
        poll: &mut Poll,
        queries: &[EpochQuery],
        results: Vec<Result<Option<Offset>, Reason>>,
    ) {
        for (query, result) in queries.iter().zip(results) {
            let index = query.partition.as_index();
            match result {
                Ok(Some(end)) => {
                    let topic = self.topics.get_mut(&query.topic);
                    let lost = topic.and_then(|topic| topic.logs[index].apply_epoch_end(end));
                    self.findings.extend(lost.map(|lost| Finding {
                        partition: Some(query.partition),
                        offset: Some(lost.start),
                        detail: Some(format!(
                            "offsets {} to {} were lost in a leader change, and new records reuse them",
                            lost.start,
                            lost.end + -1
                        )),
                        ..Finding::new(FindingKind::Truncation, poll.ended, query.topic.clone())
                    }));
                }
                Err(reason @ (Reason::NoLeader | Reason::Timeout | Reason::Unreachable)) => {
                    if let Some(topic_index) = poll.find_topic_index(&query.topic) {
                        poll.topics[topic_index].partitions[index].high_watermark = Err(reason);
                    }
                }
                Ok(None) | Err(_) => {}
            }
        }
    }
}
