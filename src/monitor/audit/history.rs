//! Audits a range of one topic's history, once.

use std::slice;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};

use super::consumer::AuditConsumer;
use super::lookup::look_up_offsets;
use crate::analysis::audit::{AuditPipeline, OffsetQuery, PartitionCursor, TopicAuditState};
use crate::kafka::Admin;
use crate::kafka::consumer::Event;
use crate::model::audit::{AuditSnapshot, HistoryReport};
use crate::model::{Reason, Time};
use crate::monitor::options::MonitorOptions;
use crate::policy::TopicPolicy;
use crate::schema_registry::ONE_SHOT_TIMEOUT;
use crate::support::clock;
use crate::support::format;

/// The audit fails after this duration without progress.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// Audits from `since`, or the log start offset, to the current high watermark. `on_progress`
/// receives the processed and total offset counts.
pub fn audit_history(
    options: &MonitorOptions,
    name: &str,
    policy: &Arc<TopicPolicy>,
    since: Option<Time>,
    on_progress: impl Fn(u64, u64),
) -> anyhow::Result<HistoryReport> {
    let admin = Admin::connect(&options.client)?;
    let metadata = admin.describe_topic(name)?;
    ensure!(
        !metadata.is_read_denied(),
        "no Read ACL on the topic {name:?}"
    );

    let schemas = options.create_schema_cache(Some(ONE_SHOT_TIMEOUT));
    let mut pipeline = AuditPipeline::new(&metadata.name, policy, &options.audit, schemas.clone());
    pipeline.key_collector = None;
    pipeline
        .flush_records_to_auditor()
        .limit_memory(options.audit.max_memory_bytes);
    let origin = since.map_or(OffsetQuery::LogStart, OffsetQuery::AtTime);
    let start = since.unwrap_or_default();
    let mut topic = TopicAuditState::new(
        &metadata,
        Some(pipeline),
        &options.audit.key_hasher,
        origin,
        start,
    );
    topic.apply_metadata(&metadata);

    consume_lookback(options, &admin, &mut topic, on_progress)?;
    if admin.describe_topic(name)?.id != metadata.id {
        bail!("the topic {name:?} was re-created while it was being read");
    }
    let withheld_offsets = topic.count_remaining_lookback_offsets();
    let pipeline = topic.pipeline.as_mut().context("the topic has no audit")?;
    let checks = pipeline.checks;
    let auditor = pipeline.flush_records_to_auditor();
    auditor.flush_deferred_findings();
    let snapshot = AuditSnapshot {
        checks,
        ..auditor.build_snapshot((0, 0))
    };
    Ok(HistoryReport {
        topic: metadata.name,
        since,
        entities: auditor.get_entity_count(),
        snapshot,
        withheld_offsets,
        registry_problem: schemas.get_last_error(),
        findings: auditor.take_findings(),
    })
}

fn consume_lookback(
    options: &MonitorOptions,
    admin: &Admin,
    topic: &mut TopicAuditState,
    on_progress: impl Fn(u64, u64),
) -> anyhow::Result<()> {
    if let Some(index) = topic
        .cursors
        .iter()
        .position(|cursor| cursor.high_watermark.is_err())
    {
        return Err(build_fetch_error(topic, index));
    }
    let mut consumer = AuditConsumer::new(options.client.clone());
    let (mut total_count, mut remaining_count, mut progressed_at) = (0, 0, clock::now());
    while topic.is_reading_lookback() {
        if let Some(mut lookup) = topic.plan_lookup() {
            look_up_offsets(admin, slice::from_mut(&mut lookup))?;
            topic.apply_lookup(&lookup);
            if let Some(index) = topic
                .cursors
                .iter()
                .position(|cursor| cursor.get_offset().is_none())
            {
                return Err(build_fetch_error(topic, index));
            }
        }
        topic.retry_held_records();
        if consumer.needs_assignment(slice::from_ref(topic)) {
            consumer.assign_topics(slice::from_mut(topic))?;
        }
        consumer.consume_batch(slice::from_mut(topic), stop_at_lookback_end);

        let (now, count) = (clock::now(), topic.count_remaining_lookback_offsets());
        // The schema cache limits how long a record is held.
        if std::mem::replace(&mut remaining_count, count) != count || topic.has_held_records() {
            progressed_at = now;
        }
        let has_failed = |cursor: &PartitionCursor| {
            cursor.error == Some(Reason::Denied)
                || (now - progressed_at > IDLE_TIMEOUT && !cursor.is_lookback_complete())
        };
        if let Some(index) = topic.cursors.iter().position(has_failed) {
            let error = build_fetch_error(topic, index);
            return Err(match consumer.take_connection_error() {
                Some(cause) => anyhow!(cause).context(error),
                None => error,
            });
        }
        total_count = total_count.max(remaining_count);
        on_progress(total_count - remaining_count, total_count);
    }
    Ok(())
}

/// Ends each partition at its initial high watermark, so that all cover the same time range.
#[inline]
fn stop_at_lookback_end<'a>(topic: &TopicAuditState, event: Event<'a>) -> Event<'a> {
    if let Event::Record { record, .. } = event
        && let Some(cursor) = topic.cursors.get(record.partition.as_index())
        && let Some(end) = cursor.lookback_end.filter(|&end| record.offset >= end)
    {
        return Event::Eof(end);
    }
    event
}

fn build_fetch_error(topic: &TopicAuditState, partition: usize) -> anyhow::Error {
    let cursor = &topic.cursors[partition];
    let reason = cursor
        .error
        .or(cursor.high_watermark.err())
        .unwrap_or(Reason::Timeout);
    anyhow!(
        "cannot read partition {partition} of {:?}, because {}",
        topic.name,
        format::describe_reason(reason)
    )
}
