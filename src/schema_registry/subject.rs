//! The schemas of one subject, and the state of its lookup.
//!
//! A subject has one lookup at a time and its own back-off, so it cannot delay another subject.
//! Each call of `resolve_schema` advances the lookup without blocking.

use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use hashbrown::HashMap;

use super::cache::{CachedSchema, SchemaCache};
use super::client::{Failure, FailureKind};
use super::listing::{LookupOutcome, Registry};
use crate::decode::{DecodeError, Schema, SchemaId, SchemaResolver, SubjectSchemas};
use crate::model::audit::Undecodable::{self, NoRegistry, RegistryUnavailable, UnknownSchema};
use crate::model::{Name, Time};
use crate::support::clock;

/// The maximum number of concurrent lookups. Retries may use half of them.
const MAX_LOOKUPS: usize = 32;
const MIN_RETRY_DELAY: Duration = Duration::from_millis(250);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(15);
/// The minimum duration for which a permanent failure is cached.
const FAILURE_TTL: Duration = Duration::from_secs(10);
/// A failure is also cached for this many times its lookup's duration, which limits the fraction of
/// time for which ids that are really data keep a partition pending.
const FAILURE_TTL_FACTOR: u32 = 20;
/// With this many cached failures, only ids that are already listed are looked up.
const MAX_FAILURES: usize = 4;
/// After a scan without the id, the subject's next scan waits this many times the scan's duration.
const SCAN_BACKOFF_FACTOR: u32 = 50;

enum Stage {
    /// The lookup waits for a thread.
    Queued {
        should_list: bool,
    },
    Running(Receiver<Result<LookupOutcome, Failure>>),
    /// The lookup waits for scan `number`, and fails with `failure` if that does not find the id.
    Scanning {
        number: u64,
        failure: Failure,
    },
}

struct Lookup {
    id: SchemaId,
    stage: Stage,
    /// The start time of the latest background task.
    started_at: Time,
}

struct SubjectCache {
    cache: Rc<SchemaCache>,
    subject: Name,
    schemas: HashMap<SchemaId, Weak<CachedSchema>>,
    /// The latest entry of `schemas` that a record used. Most records have the same id as the previous.
    latest: Option<(SchemaId, Weak<CachedSchema>)>,
    /// The permanent failures, which expire together.
    failures: HashMap<SchemaId, Undecodable>,
    failures_expire_at: Time,
    lookup: Option<Lookup>,
    /// The time of the first pending result since a lookup last succeeded or failed permanently.
    pending_since: Option<Time>,
    /// The number of consecutive failures that were not permanent, and the latest one.
    retry: Option<(u32, Failure)>,
    retry_at: Time,
    next_scan_at: Time,
}

impl SchemaResolver for SchemaCache {
    fn open_subject(self: Rc<Self>, subject: Name) -> Box<dyn SubjectSchemas> {
        Box::new(SubjectCache::new(self, subject))
    }
}

impl SubjectSchemas for SubjectCache {
    fn is_cached(&self, id: SchemaId) -> bool {
        self.is_latest(id) || self.schemas.contains_key(&id)
    }

    fn resolve_schema(&mut self, id: SchemaId) -> Result<Rc<Schema>, DecodeError> {
        match self.find_schema(id) {
            Some(schema) => Ok(schema),
            None => self.poll_schema(id),
        }
    }
}

impl SubjectCache {
    fn new(cache: Rc<SchemaCache>, subject: Name) -> Self {
        Self {
            cache,
            subject,
            schemas: HashMap::new(),
            latest: None,
            failures: HashMap::new(),
            failures_expire_at: Time::default(),
            lookup: None,
            pending_since: None,
            retry: None,
            retry_at: Time::default(),
            next_scan_at: Time::default(),
        }
    }

    #[inline]
    fn is_latest(&self, id: SchemaId) -> bool {
        matches!(self.latest, Some((latest_id, _)) if latest_id == id)
    }

    #[inline]
    fn find_schema(&mut self, id: SchemaId) -> Option<Rc<Schema>> {
        if !self.is_latest(id) {
            self.latest = Some((id, self.schemas.get(&id)?.clone()));
        }
        let cached = self.latest.as_ref()?.1.upgrade()?;
        Some(self.cache.use_schema(&cached))
    }

    #[cold]
    fn poll_schema(&mut self, id: SchemaId) -> Result<Rc<Schema>, DecodeError> {
        let registry = self.cache.registry.clone().ok_or(NoRegistry)?;
        let now = clock::now();
        if now >= self.failures_expire_at && self.lookup.is_none() {
            self.failures.clear();
        }
        self.advance_lookup(&registry, now);
        if let Some(schema) = self.find_schema(id) {
            return Ok(schema);
        }
        if let Some(&reason) = self.failures.get(&id) {
            return Err(reason.into());
        }
        if self.failures.len() >= MAX_FAILURES && !self.is_listed(&registry, id) {
            let reason = self.failures.values().min();
            return Err(reason.copied().unwrap_or(UnknownSchema).into());
        }
        if self.lookup.is_none() && now >= self.retry_at {
            self.lookup = Some(Lookup {
                id,
                stage: Stage::Queued { should_list: true },
                started_at: now,
            });
            self.advance_lookup(&registry, now);
        }
        Err(self.report_pending(now))
    }

    fn is_listed(&self, registry: &Registry, id: SchemaId) -> bool {
        matches!(id, SchemaId::Number(id) if registry.lock_index().find_schema(&self.subject, id).is_some())
    }

    fn report_pending(&mut self, now: Time) -> DecodeError {
        let pending_duration = now - *self.pending_since.get_or_insert(now);
        let failure = self.retry.as_ref().map(|(_, failure)| failure);
        let is_misconfigured =
            failure.is_some_and(|failure| failure.kind == FailureKind::Misconfigured);
        match self.cache.pending_timeout {
            Some(timeout) if is_misconfigured || pending_duration >= timeout => {
                match failure {
                    Some(failure) => self.record_error(&failure.message),
                    None => self.record_error(&format!("the lookup timed out after {timeout:?}")),
                }
                RegistryUnavailable.into()
            }
            _ => DecodeError::SchemaPending {
                is_retry: failure.is_some(),
            },
        }
    }

    fn advance_lookup(&mut self, registry: &Arc<Registry>, now: Time) {
        let Some(mut lookup) = self.lookup.take() else {
            return;
        };
        let id = lookup.id;
        if let Stage::Running(receiver) = &lookup.stage {
            match receiver.try_recv() {
                Err(_) => {}
                Ok(Ok(LookupOutcome::Loaded(loaded))) => {
                    let cached = self.cache.insert_schema(id, loaded);
                    self.schemas.retain(|_, schema| schema.strong_count() > 0);
                    self.schemas.insert(id, Rc::downgrade(&cached));
                    (self.latest, self.retry, self.pending_since) = (None, None, None);
                    return;
                }
                Ok(Ok(LookupOutcome::Unlisted(failure))) if now >= self.next_scan_at => {
                    let number = self.cache.scanner.borrow().get_next_number();
                    lookup.stage = Stage::Scanning { number, failure };
                }
                Ok(Ok(LookupOutcome::Unlisted(failure)) | Err(failure)) => {
                    return self.handle_failure(id, failure, now - lookup.started_at, now);
                }
            }
        }
        if let Stage::Scanning { number, failure } = &lookup.stage {
            let scan = self.cache.scanner.borrow_mut().poll_scan(*number, registry);
            if self.is_listed(registry, id) {
                lookup.stage = Stage::Queued { should_list: false };
            } else if let Some(scan) = scan {
                let failure = scan.result.err().unwrap_or_else(|| failure.clone());
                if failure.is_permanent() {
                    self.next_scan_at = now + FAILURE_TTL + scan.duration * SCAN_BACKOFF_FACTOR;
                }
                return self.handle_failure(id, failure, scan.duration, now);
            }
        }
        if let Stage::Queued { should_list } = lookup.stage {
            let (registry, subject) = (registry.clone(), self.subject.clone());
            let max_running = MAX_LOOKUPS / if self.retry.is_some() { 2 } else { 1 };
            let run = move || registry.look_up_schema(&subject, id, should_list);
            if let Some(receiver) = self.cache.spawner.try_spawn(max_running, run) {
                (lookup.stage, lookup.started_at) = (Stage::Running(receiver), now);
            }
        }
        self.lookup = Some(lookup);
    }

    /// `duration` is that of the lookup or scan that failed.
    fn handle_failure(&mut self, id: SchemaId, failure: Failure, duration: Duration, now: Time) {
        let retry_after = match failure.kind {
            FailureKind::Permanent(reason) => {
                self.failures.insert(id, reason);
                self.failures_expire_at = (now + FAILURE_TTL + duration * FAILURE_TTL_FACTOR)
                    .max(self.failures_expire_at);
                (self.retry, self.pending_since) = (None, None);
                return self.record_error(&failure.message);
            }
            FailureKind::Transient { retry_after } => retry_after,
            FailureKind::Misconfigured => Duration::ZERO,
        };
        let consequence = "its records wait for a retry";
        (self.cache).log_failure(&self.subject, &failure.message, consequence);
        let failure_count = self.retry.as_ref().map_or(0, |(count, _)| *count);
        let delay = (MIN_RETRY_DELAY * (1 << failure_count.min(16))).min(MAX_RETRY_DELAY);
        self.retry_at = now + delay.mul_f64(1.0 - fastrand::f64() / 4.0).max(retry_after);
        self.retry = Some((failure_count.saturating_add(1), failure));
    }

    fn record_error(&self, message: &str) {
        (self.cache).log_failure(&self.subject, message, "its records are not audited");
        let error = format!("cannot use a record's schema: {message}");
        self.cache.last_error.replace(Some(error));
    }
}
