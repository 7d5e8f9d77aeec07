//! A topic's report to the engine, and the rule for when the engine stops trusting it.

use std::sync::Arc;
use std::time::Duration;

use super::topic::TopicAuditState;
use crate::model::audit::{AuditReport, AuditSnapshot};
use crate::model::{Snapshot, Time};

/// A report follows each poll, and may be applied only after the next one. It is stale after both
/// this number of polls and `MIN_STALE_AGE`.
const STALE_POLL_COUNT: u64 = 3;
const MIN_STALE_AGE: Duration = Duration::from_secs(5);

impl TopicAuditState {
    /// Returns `None` for a retry topic that has no check of its own.
    pub fn take_report(
        &mut self,
        gap_expiry: Duration,
        window: Duration,
        now: Time,
    ) -> Option<AuditReport> {
        let is_reading_lookback = self.is_reading_lookback();
        let pipeline = self.pipeline.as_mut()?;
        let arrivals = || self.cursors.iter().map(|cursor| &cursor.arrivals);
        let consumed_until = arrivals()
            .map(|arrivals| arrivals.get_consumed_until_time())
            .min()
            .flatten();
        let auditor = pipeline.flush_records_to_auditor();
        auditor.resolve_deferred_findings(now, consumed_until);
        // An unreadable partition must not keep the gaps of the lookback open.
        if let Some(consumed_until) = consumed_until.or((!is_reading_lookback).then_some(now)) {
            auditor.expire_gaps(consumed_until, gap_expiry);
        }

        let covered = self
            .cursors
            .iter()
            .filter(|cursor| self.readable && cursor.is_covered());
        let covered_ratio = covered.count() as f64 / self.cursors.len().max(1) as f64;
        let history_ratio = self
            .lookback
            .compute_history_ratio(&self.cursors, gap_expiry, now);
        let is_lag_known = self.readable
            && self
                .cursors
                .iter()
                .all(|cursor| cursor.high_watermark.is_ok());
        let lag = arrivals().map(|arrivals| arrivals.compute_lag(now)).max();
        let snapshot = pipeline.build_snapshot(now, window);
        let snapshot = AuditSnapshot {
            coverage: (snapshot.coverage)
                .map(|coverage| coverage * covered_ratio * history_ratio.unwrap_or(1.0)),
            history_ratio,
            lag_seconds: lag.filter(|_| is_lag_known).map(|lag| lag.as_secs_f64()),
            is_rebuilding: is_reading_lookback && consumed_until.is_none(),
            ..snapshot
        };
        Some(AuditReport {
            topic: self.name.clone(),
            topic_id: self.id,
            snapshot: Arc::new(snapshot),
            findings: pipeline.flush_records_to_auditor().take_findings(),
            gaps: pipeline.flush_records_to_auditor().take_changed_gaps(),
            keys: (pipeline.key_collector.as_mut())
                .and_then(|keys| keys.take_sample(&self.name, self.id)),
        })
    }
}

/// The snapshot of a topic's latest report, as the engine stores it.
pub struct LatestReport {
    pub snapshot: Arc<AuditSnapshot>,
    pub at: Time,
    /// `Snapshot::poll_count` when the report was applied.
    pub poll_count: u64,
}

impl LatestReport {
    /// Omits coverage and lag if Kafka is unreachable or the audit has stopped reporting.
    pub fn build_snapshot(&self, cluster: &Snapshot) -> Arc<AuditSnapshot> {
        let is_stale = cluster.poll_count - self.poll_count >= STALE_POLL_COUNT
            && cluster.at - self.at >= MIN_STALE_AGE;
        if cluster.up && !is_stale {
            return self.snapshot.clone();
        }
        Arc::new(AuditSnapshot {
            coverage: None,
            history_ratio: None,
            lag_seconds: None,
            ..AuditSnapshot::clone(&self.snapshot)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gauges_are_withdrawn_when_reports_stop_or_poll_fails() {
        let report = LatestReport {
            snapshot: Arc::new(AuditSnapshot {
                coverage: Some(1.0),
                lag_seconds: Some(0.0),
                open_gaps: 2,
                ..AuditSnapshot::default()
            }),
            at: Time(0),
            poll_count: 10,
        };
        for (up, poll_count, age_ms, is_current) in [
            (true, 12, 60_000, true),
            (true, 15, 2_500, true),
            (true, 13, 45_000, false),
            (false, 11, 15_000, false),
        ] {
            let cluster = Snapshot {
                up,
                poll_count,
                at: Time(age_ms),
                ..Snapshot::default()
            };
            let snapshot = report.build_snapshot(&cluster);
            assert_eq!(snapshot.coverage.is_some(), is_current, "poll {poll_count}");
            assert_eq!(
                snapshot.lag_seconds.is_some(),
                is_current,
                "poll {poll_count}"
            );
            assert_eq!(snapshot.open_gaps, 2);
        }
    }
}
