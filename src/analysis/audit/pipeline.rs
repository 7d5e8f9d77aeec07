//! Decodes one topic's records, and passes them to the auditor and the key collector.

use std::collections::VecDeque;
use std::ffi::CStr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::options::AuditOptions;
use crate::analysis::ordering::{Auditor, EventBatch, RecordPosition};
use crate::analysis::skew::KeyCollector;

use crate::decode::{Decoder, SchemaPending, SchemaResolver, TopicSchemas};

use crate::model::audit::{AuditChecks, AuditSnapshot};
use crate::model::{Name, Record, Time};
use crate::policy::TopicPolicy;

pub struct AuditPipeline {
    decoder: Decoder,
    batch: EventBatch,
    auditor: Auditor,
    pub checks: AuditChecks,
    pub key_collector: Option<KeyCollector>,
    /// `Auditor::get_progress` at each report in the window, and at the last report before it.
    progress_history: VecDeque<(Time, (u64, u64))>,
}

impl AuditPipeline {
    pub fn new(
        topic: &Name,
        policy: &Arc<TopicPolicy>,
        options: &AuditOptions,
        resolver: Rc<dyn SchemaResolver>,
    ) -> Self {
        Self {
            decoder: Decoder::new(
                policy,
                options.max_payload_bytes,
                &TopicSchemas {
                    resolver,
                    topic: topic.clone(),
                },
            ),
            batch: EventBatch::default(),
            auditor: Auditor::new(topic.clone(), policy.clone(), options.key_hasher.clone()),
            checks: AuditChecks {
                gaps: policy.version.is_some() && !policy.sparse_versions,
                order: policy.version.is_some(),
                transitions: !policy.transitions.is_empty(),
                key_match: policy.entity.is_some(),
            },
            key_collector: Some(KeyCollector::new(&options.key_hasher)),
            progress_history: VecDeque::from([Default::default()]),
        }
    }

    pub fn is_schema_pending<'a>(
        &mut self,
        record: &Record,
        get_header: impl Fn(&CStr) -> Option<&'a [u8]>,
    ) -> bool {
        (self.decoder.decode_record(record, |name| get_header(name))).is_err()
    }

    /// No state changes if the result is `SchemaPending`. The key statistics count the record only
    /// if `is_current`.
    #[inline]
    pub fn add_record<'a>(
        &mut self,
        position: RecordPosition,
        record: &Record,
        get_header: impl Fn(&CStr) -> Option<&'a [u8]>,
        is_current: bool,
    ) -> Result<(), SchemaPending> {
        let event = self
            .decoder
            .decode_record(record, |name| get_header(name))?;
        if is_current && let Some(collector) = &mut self.key_collector {
            collector.add_record(record);
        }
        if self.batch.add_event(position, &event, &self.auditor) {
            self.batch.drain_into(&mut self.auditor);
        }
        Ok(())
    }

    /// Drains `batch` into the auditor, and returns the auditor.
    pub fn flush_records_to_auditor(&mut self) -> &mut Auditor {
        self.batch.drain_into(&mut self.auditor);
        &mut self.auditor
    }

    /// Computes coverage over the records of the last `window`.
    pub fn build_snapshot(&mut self, now: Time, window: Duration) -> AuditSnapshot {
        while self
            .progress_history
            .get(1)
            .is_some_and(|&(at, _)| at <= now - window)
        {
            self.progress_history.pop_front();
        }
        let progress = self.flush_records_to_auditor().get_progress();
        self.progress_history.push_back((now, progress));
        let (_, oldest_progress) = self.progress_history[0];
        AuditSnapshot {
            checks: self.checks,
            ..self.auditor.build_snapshot(oldest_progress)
        }
    }
}
