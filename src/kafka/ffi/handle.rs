//! A read-only librdkafka client.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{anyhow, bail};
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;

use super::callbacks::{Context, on_log, on_new, on_token_due, on_verify_certificate};
use super::queue_gate::QueueGate;
use super::{Owned, rd, to_text};
use crate::kafka::ClientOptions;
use crate::kafka::empty_fetches::EmptyFetches;
use crate::metrics::self_metrics::SelfMetrics;
use crate::model::ClockOffset;
use crate::support::clock;

/// These override the user's properties, to disable commits, topic creation and telemetry.
const READ_ONLY_PROPERTIES: &[(&str, &str)] = &[
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("allow.auto.create.topics", "false"),
    ("enable.metrics.push", "false"),
    ("statistics.interval.ms", "0"),
    ("log.queue", "false"),
];

pub struct Handle {
    // `client` is dropped first, which joins the threads that use `context`.
    client: Owned<rd::rd_kafka_t>,
    context: Box<Context>,
    revision: u64,
    clock_offset: ClockOffset,
}

impl Handle {
    /// `overrides` takes precedence over the user's properties. The handle has no `group.id`.
    pub fn connect(options: &ClientOptions, overrides: &[(&str, &str)]) -> anyhow::Result<Self> {
        // This also disables OpenSSL's cleanup at exit, which would race with running threads.
        openssl::init();
        let connection = &options.connection;
        let (revision, clock_offset) = (connection.refresh_revision(), clock::measure_offset());
        let mut config = ClientConfig::new();
        let client_config = connection.get_config();
        config.set("client.id", &client_config.network.client_id);
        config.extend(client_config.get_librdkafka_properties());
        for (key, value) in overrides.iter().chain(READ_ONLY_PROPERTIES) {
            config.set(*key, *value);
        }
        config.remove("group.id").remove("group.protocol");
        let conf = config.create_native_config().map_err(|error| match error {
            // The original error message includes the value, which may be a secret.
            KafkaError::ClientConfig(_, _, key, _) => {
                anyhow!("librdkafka rejects the property {key:?}")
            }
            _ => anyhow!("a Kafka property contains a NUL byte"),
        })?;
        let max_wait = Duration::from_millis(conf.get("fetch.wait.max.ms")?.parse()?);
        let context = Box::new(Context {
            cluster: options.cluster.clone(),
            connection: connection.clone(),
            metrics: SelfMetrics::new(&options.cluster),
            fetch_count: AtomicU64::new(0),
            fetched_bytes: AtomicU64::new(0),
            empty_fetches: Mutex::new(EmptyFetches::new(max_wait)),
            queue_gate: QueueGate::default(),
            trust_anchors: client_config
                .tls
                .as_ref()
                .map(|tls| tls.trust_anchors.clone())
                .unwrap_or_default(),
            last_error: Mutex::new(None),
        });
        let opaque = std::ptr::from_ref(&*context).cast_mut().cast();
        let mut message = [0; 512];
        // SAFETY: `context` outlives the client, and the client owns `conf` once it is created.
        let client = unsafe {
            rd::rd_kafka_conf_set_opaque(conf.ptr(), opaque);
            rd::rd_kafka_conf_set_log_cb(conf.ptr(), Some(on_log));
            rd::rd_kafka_conf_interceptor_add_on_new(
                conf.ptr(),
                c"kfresh".as_ptr(),
                Some(on_new),
                opaque,
            );
            if !context.trust_anchors.is_empty() {
                rd::rd_kafka_conf_set_ssl_cert_verify_cb(conf.ptr(), Some(on_verify_certificate));
            }
            if connection.uses_oauthbearer() {
                rd::rd_kafka_conf_set_oauthbearer_token_refresh_cb(conf.ptr(), Some(on_token_due));
                rd::rd_kafka_conf_enable_sasl_queue(conf.ptr(), 1);
            }
            let kind = rd::rd_kafka_type_t::RD_KAFKA_CONSUMER;
            let client = rd::rd_kafka_new(kind, conf.ptr(), message.as_mut_ptr(), message.len());
            let Some(client) = Owned::new(client, destroy_client) else {
                bail!(
                    "cannot create a Kafka client: {}",
                    connection.redact_line(&to_text(message.as_ptr()))
                );
            };
            std::mem::forget(conf);
            if connection.uses_oauthbearer() {
                let error = rd::rd_kafka_sasl_background_callbacks_enable(client.as_ptr());
                drop(Owned::new(error, rd::rd_kafka_error_destroy));
            }
            client
        };
        Ok(Self {
            client,
            context,
            revision,
            clock_offset,
        })
    }

    /// True if certificates or secrets changed since `connect`, or if the handle uses tokens and
    /// the wall clock was stepped: librdkafka schedules token refreshes by the wall clock.
    pub fn is_outdated(&self) -> bool {
        let connection = &self.context.connection;
        connection.refresh_revision() != self.revision
            || (connection.uses_oauthbearer() && clock::measure_offset() != self.clock_offset)
    }

    /// Returns librdkafka's latest error, such as a connection or authentication failure.
    pub fn take_last_error(&self) -> Option<String> {
        self.context.last_error.lock().ok()?.take()
    }

    /// Returns and resets the count of fetch responses and their total size in bytes.
    pub fn take_fetch_totals(&self) -> (u64, u64) {
        (
            self.context.fetch_count.swap(0, Relaxed),
            self.context.fetched_bytes.swap(0, Relaxed),
        )
    }

    pub(super) fn get_queue_gate(&self) -> &QueueGate {
        &self.context.queue_gate
    }

    pub fn get_metrics(&self) -> &SelfMetrics {
        &self.context.metrics
    }

    /// Discards the events on the main and consumer queues, such as connection errors.
    pub fn discard_events(&self) {
        for get_queue in [rd::rd_kafka_queue_get_main, rd::rd_kafka_queue_get_consumer] {
            // SAFETY: the queue reference and each event are owned by this function.
            unsafe {
                let Some(queue) = Owned::new(get_queue(self.as_ptr()), rd::rd_kafka_queue_destroy)
                else {
                    continue;
                };
                let poll_event = || rd::rd_kafka_queue_poll(queue.as_ptr(), 0);
                while Owned::new(poll_event(), rd::rd_kafka_event_destroy).is_some() {}
            }
        }
    }

    pub(super) fn new_queue(&self) -> Owned<rd::rd_kafka_queue_t> {
        // SAFETY: the client is live, and callers drop the queue before it.
        unsafe {
            Owned::new_non_null(
                rd::rd_kafka_queue_new(self.as_ptr()),
                rd::rd_kafka_queue_destroy,
            )
        }
    }

    pub(super) fn as_ptr(&self) -> *mut rd::rd_kafka_t {
        self.client.as_ptr()
    }
}

unsafe extern "C" fn destroy_client(client: *mut rd::rd_kafka_t) {
    // SAFETY: called once, by `Owned`.
    unsafe { rd::rd_kafka_destroy_flags(client, rd::RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE) }
}
