//! Callbacks that librdkafka invokes on its own threads.

use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::anyhow;
use secrecy::ExposeSecret;

use super::queue_gate::QueueGate;
use super::{rd, scheduling, to_slice, to_text, trust};
use crate::kafka::empty_fetches::EmptyFetches;
use crate::kafka::{Connection, Token};
use crate::metrics::self_metrics::SelfMetrics;
use crate::model::{Name, Operation};
use crate::support::clock;

/// The syslog level of a warning.
const LOG_LEVEL_WARNING: c_int = 4;

/// The rate limiter's delays are rounded up to this duration, so that a thread wakes once for many
/// requests.
const MIN_DELAY: Duration = Duration::from_millis(10);

/// State shared between a `Handle` and its callbacks.
pub(super) struct Context {
    pub cluster: Name,
    pub connection: Arc<Connection>,
    pub metrics: SelfMetrics,
    pub fetch_count: AtomicU64,
    pub fetched_bytes: AtomicU64,
    pub empty_fetches: Mutex<EmptyFetches>,
    pub queue_gate: QueueGate,
    /// DER certificates, which need not be roots.
    pub trust_anchors: Arc<[Vec<u8>]>,
    pub last_error: Mutex<Option<String>>,
}

impl Context {
    pub fn lock_empty_fetches(&self) -> MutexGuard<'_, EmptyFetches> {
        self.empty_fetches.lock().expect("no panic under the lock")
    }

    fn record_error(&self, line: String) {
        if let Ok(mut last_error) = self.last_error.lock() {
            *last_error = Some(line);
        }
    }
}

/// Logs `line` at debug level, because librdkafka repeats errors throughout an outage. Stores the
/// latest connection failure in `last_error`.
pub(super) unsafe extern "C" fn on_log(
    client: *const rd::rd_kafka_t,
    level: c_int,
    facility: *const c_char,
    line: *const c_char,
) {
    if client.is_null() {
        return;
    }
    // SAFETY: the opaque pointer is the handle's context, and the strings live for this call.
    let (context, facility, line) = unsafe {
        (
            &*rd::rd_kafka_opaque(client).cast::<Context>(),
            to_text(facility),
            to_text(line),
        )
    };
    let line = line
        .split_once("]: ")
        .map_or(&*line, |(_thread, rest)| rest);
    let line = context.connection.redact_line(line);
    tracing::debug!(
        cluster = &*context.cluster,
        facility = &*facility,
        line,
        "librdkafka"
    );
    if level <= LOG_LEVEL_WARNING && facility == "FAIL" {
        context.record_error(line);
    }
}

pub(super) unsafe extern "C" fn on_new(
    client: *mut rd::rd_kafka_t,
    _conf: *const rd::rd_kafka_conf_t,
    context: *mut c_void,
    _message: *mut c_char,
    _size: usize,
) -> rd::rd_kafka_resp_err_t {
    // SAFETY: `on_new` is the only callback that may add these interceptors.
    unsafe {
        rd::rd_kafka_interceptor_add_on_thread_start(
            client,
            c"kfresh".as_ptr(),
            Some(on_thread_start),
            context,
        );
        rd::rd_kafka_interceptor_add_on_request_sent(
            client,
            c"kfresh".as_ptr(),
            Some(on_request),
            context,
        )
    };
    type OnResponse = unsafe extern "C" fn(
        *mut rd::rd_kafka_t,
        c_int,
        *const c_char,
        i32,
        i16,
        i16,
        i32,
        usize,
        i64,
        c_int,
        *mut c_void,
    ) -> c_int;
    // SAFETY: as above, and the two signatures differ only in reading the error code as an int.
    unsafe {
        let callback = std::mem::transmute::<
            Option<OnResponse>,
            rd::rd_kafka_interceptor_f_on_response_received_t,
        >(Some(on_response));
        rd::rd_kafka_interceptor_add_on_response_received(
            client,
            c"kfresh".as_ptr(),
            callback,
            context,
        )
    }
}

unsafe extern "C" fn on_thread_start(
    _client: *mut rd::rd_kafka_t,
    _kind: rd::rd_kafka_thread_type_t,
    _name: *const c_char,
    _context: *mut c_void,
) -> rd::rd_kafka_resp_err_t {
    scheduling::set_batch_scheduling();
    rd::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR
}

fn to_operation(api_key: i16) -> Operation {
    match api_key {
        1 => Operation::Fetch,
        2 => Operation::Offsets,
        3 => Operation::Metadata,
        _ => Operation::Other,
    }
}

/// Runs on the thread of the connection, so a sleep here delays its next request.
unsafe extern "C" fn on_request(
    _client: *mut rd::rd_kafka_t,
    _socket: c_int,
    _broker: *const c_char,
    broker_id: i32,
    api_key: i16,
    _version: i16,
    _correlation: i32,
    size: usize,
    context: *mut c_void,
) -> rd::rd_kafka_resp_err_t {
    // SAFETY: the pointer is the handle's context.
    let context = unsafe { &*context.cast::<Context>() };
    context.metrics.count_request(to_operation(api_key));
    let is_fetch = to_operation(api_key) == Operation::Fetch;
    if is_fetch {
        context
            .lock_empty_fetches()
            .record_request(broker_id, size, clock::read_instant());
    }
    let delay = context.connection.rate_limiter.reserve(broker_id, is_fetch);
    if !delay.is_zero() {
        context.metrics.count_delayed_request();
        std::thread::sleep(delay.max(MIN_DELAY));
    }
    rd::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR
}

unsafe extern "C" fn on_response(
    _client: *mut rd::rd_kafka_t,
    _socket: c_int,
    _broker: *const c_char,
    broker_id: i32,
    api_key: i16,
    _version: i16,
    _correlation: i32,
    size: usize,
    _round_trip: i64,
    error: c_int,
    context: *mut c_void,
) -> c_int {
    if to_operation(api_key) == Operation::Fetch {
        // SAFETY: the pointer is the handle's context.
        let context = unsafe { &*context.cast::<Context>() };
        // After a failed request, librdkafka backs off automatically.
        if error == 0 {
            let backoff = context.lock_empty_fetches().record_response(
                broker_id,
                size,
                clock::read_instant(),
            );
            std::thread::sleep(backoff);
            // librdkafka decompresses the response after this callback returns.
            context.queue_gate.wait_until_empty();
        }
        context.fetched_bytes.fetch_add(size as u64, Relaxed);
        context.fetch_count.fetch_add(1, Relaxed);
    }
    0
}

/// Returns 1 to accept the certificate and 0 to reject it.
pub(super) unsafe extern "C" fn on_verify_certificate(
    _client: *mut rd::rd_kafka_t,
    _broker: *const c_char,
    _broker_id: i32,
    x509_error: *mut c_int,
    depth: c_int,
    certificate: *const c_char,
    certificate_size: usize,
    message: *mut c_char,
    _message_size: usize,
    context: *mut c_void,
) -> c_int {
    // SAFETY: `context` is the handle's, and the other pointers are valid for this call.
    unsafe {
        let certificate = to_slice(certificate.cast::<u8>(), certificate_size);
        let trust_anchors = &(*context.cast::<Context>()).trust_anchors;
        let is_trust_anchor = trust_anchors.iter().any(|anchor| anchor == certificate);
        *x509_error = trust::verify_certificate(*x509_error, depth, is_trust_anchor);
        // librdkafka prints this uninitialised buffer after a rejection.
        message.write(0);
        (*x509_error == 0).into()
    }
}

pub(super) unsafe extern "C" fn on_token_due(
    client: *mut rd::rd_kafka_t,
    _config: *const c_char,
    context: *mut c_void,
) {
    // SAFETY: the pointer is the handle's context.
    let context = unsafe { &*context.cast::<Context>() };
    // SAFETY: librdkafka keeps the client alive during its callback.
    let result = context
        .connection
        .get_token()
        .and_then(|token| unsafe { set_token(client, token) });
    if let Err(error) = result {
        let line = context
            .connection
            .redact_line(&format!("no OAuth token: {error:#}"));
        tracing::warn!(
            cluster = &*context.cluster,
            problem = line,
            "cannot refresh the token"
        );
        context.record_error(line);
        // SAFETY: as above. librdkafka retries in ten seconds.
        unsafe { rd::rd_kafka_oauthbearer_set_token_failure(client, c"no token".as_ptr()) };
    }
}

/// # Safety
/// `client` is live.
unsafe fn set_token(client: *mut rd::rd_kafka_t, token: Token) -> anyhow::Result<()> {
    let to_c_string = |text: String| {
        CString::new(text)
            .map_err(|_| anyhow!("the token, principal or an extension contains a NUL byte"))
    };
    let extensions = token
        .extensions
        .into_iter()
        .flat_map(|(key, value)| [key, value.expose_secret().to_owned()]);
    let extensions = extensions.map(to_c_string).collect::<Result<Vec<_>, _>>()?;
    let mut pointers: Vec<_> = extensions.iter().map(|text| text.as_ptr()).collect();
    let (value, principal) = (
        to_c_string(token.value.expose_secret().into())?,
        to_c_string(token.principal)?,
    );
    // librdkafka's error text can include the token, so `error_buffer` is not read.
    let mut error_buffer = [0; 256];
    // SAFETY: the caller guarantees that `client` is live, and librdkafka copies the strings.
    let code = unsafe {
        rd::rd_kafka_oauthbearer_set_token(
            client,
            value.as_ptr(),
            token.expires.0,
            principal.as_ptr(),
            pointers.as_mut_ptr(),
            pointers.len(),
            error_buffer.as_mut_ptr(),
            error_buffer.len(),
        )
    };
    super::check_error_code(code as c_int)
        .map_err(|_| anyhow!("the token has expired, or the token or an extension is malformed"))
}
