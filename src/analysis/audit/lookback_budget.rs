//! Limits the records from before start-up to the start-up budget.

use super::cursor::PartitionCursor;
use super::lookback::LookbackState;
use super::topic::TopicAuditState;
use crate::model::{Offset, Partition, Time};

/// The mean record size is estimated from this fraction of a topic's budget.
const SAMPLE_DIVISOR: u64 = 16;

/// A shortened lookback leaves a margin, so that slightly larger records cause no second seek.
const BUDGET_USAGE: f64 = 0.8;

/// Shares `max_bytes` among `topics`, and skips the oldest records of those that exceed their share.
pub fn limit_lookbacks(topics: &mut [TopicAuditState], max_bytes: u64, now: Time) {
    if topics.iter().all(|topic| topic.lookback.record_count == 0) {
        return;
    }
    if !topics.iter().any(TopicAuditState::is_reading_lookback) {
        for topic in topics {
            (topic.lookback.record_count, topic.lookback.byte_count) = (0, 0);
        }
        return;
    }
    let demands = topics.iter().map(TopicAuditState::estimate_lookback_bytes);
    let max_topic_bytes = compute_fair_share(demands.collect(), max_bytes);
    for topic in topics {
        topic.limit_lookback(max_topic_bytes, now);
    }
}

/// Returns the highest limit under which the sum of `demands` is at most `capacity`.
fn compute_fair_share(mut demands: Vec<u64>, mut capacity: u64) -> u64 {
    demands.sort_unstable();
    for (&demand, remaining_count) in demands.iter().zip((1..=demands.len() as u64).rev()) {
        if demand > capacity / remaining_count {
            return capacity / remaining_count;
        }
        capacity -= demand;
    }
    u64::MAX
}

/// Splits the remaining lookback offsets of `cursor` at `recent_start`, into older and recent ones.
fn split_remaining_offsets(cursor: &PartitionCursor) -> (u64, u64) {
    let remaining = cursor.count_remaining_lookback_offsets();
    let recent = cursor.lookback_end.zip(cursor.recent_start);
    let recent = recent.map_or(remaining, |(end, start)| (end - start).max(0) as u64);
    (remaining.saturating_sub(recent), remaining.min(recent))
}

impl TopicAuditState {
    pub fn count_remaining_lookback_offsets(&self) -> u64 {
        let cursors = self.cursors.iter();
        cursors
            .map(PartitionCursor::count_remaining_lookback_offsets)
            .sum()
    }

    /// Ignores the partitions that cannot be read.
    pub fn is_reading_lookback(&self) -> bool {
        self.readable
            && (self.cursors.iter())
                .any(|cursor| cursor.high_watermark.is_ok() && !cursor.is_lookback_complete())
    }

    /// Estimates the size of the whole lookback. Before the first record, it is unlimited.
    fn estimate_lookback_bytes(&self) -> u64 {
        let LookbackState {
            record_count,
            byte_count,
            ..
        } = self.lookback;
        match byte_count.checked_div(record_count) {
            Some(mean_bytes) => byte_count
                .saturating_add(mean_bytes.saturating_mul(self.count_remaining_lookback_offsets())),
            None if self.is_reading_lookback() => u64::MAX,
            None => 0,
        }
    }

    fn limit_lookback(&mut self, max_bytes: u64, now: Time) {
        let LookbackState {
            record_count,
            byte_count,
            ..
        } = self.lookback;
        if record_count == 0 || byte_count < max_bytes / SAMPLE_DIVISOR {
            return;
        }
        let max_records =
            max_bytes.saturating_sub(byte_count) as f64 * record_count as f64 / byte_count as f64;
        let counts = self.cursors.iter().map(split_remaining_offsets);
        let (older_count, recent_count) = counts.fold((0, 0), |sum, (older, recent)| {
            (sum.0 + older, sum.1 + recent)
        });
        if (older_count + recent_count) as f64 <= max_records {
            return;
        }
        let retained_count = BUDGET_USAGE * max_records;
        let recent_ratio = (retained_count / recent_count.max(1) as f64).min(1.0);
        let older_ratio =
            (retained_count - recent_count as f64).max(0.0) / older_count.max(1) as f64;
        let (mut moved, mut skipped_recent_count) = (Vec::new(), 0);
        for (partition, cursor) in (0..).map(Partition).zip(&mut self.cursors) {
            let (older, recent) = split_remaining_offsets(cursor);
            let retained = (older as f64 * older_ratio + recent as f64 * recent_ratio) as u64;
            if let Some(end) = cursor.lookback_end.filter(|_| retained < older + recent) {
                let offset = Offset(end.0 - retained as i64);
                skipped_recent_count +=
                    (offset - cursor.recent_start.unwrap_or(offset)).max(0) as u64;
                cursor.seek(offset);
                moved.push(partition);
            }
        }
        if let Some(pipeline) = &mut self.pipeline {
            pipeline.flush_records_to_auditor().skip_records(&moved, 0);
        }
        self.lookback.skipped_recent_count =
            self.lookback.skipped_recent_count.max(skipped_recent_count);
        (self.lookback.skipped_at, self.needs_assignment) = (now, true);
        let skipped = older_count + recent_count - self.count_remaining_lookback_offsets();
        tracing::info!(
            topic = &*self.name,
            skipped,
            "look-back shortened to fit --startup-budget"
        );
    }
}

#[cfg(test)]
mod tests {
    use super::compute_fair_share;

    #[test]
    fn large_topics_share_budget_that_small_topics_leave() {
        assert_eq!(compute_fair_share(vec![900, 10, u64::MAX, 0], 1010), 500);
        assert_eq!(compute_fair_share(vec![900, 10], 1000), u64::MAX);
    }
}
