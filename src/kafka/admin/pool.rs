//! Keeps one connection to each broker, and pipelines batches of requests on it within deadlines.

use std::cell::{RefCell, RefMut};
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::ApiKey;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::connection::BrokerConnection;
use super::error::RequestError;
use super::request::Request;
use crate::kafka::client_config::{BrokerAddress, ClientConfig, Connection};
use crate::metrics::self_metrics::SelfMetrics;
use crate::model::{BrokerId, Reason, Time};
use crate::support::{clock, heartbeat};

/// The timeout for connecting and authenticating, and for each reply.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// The timeout for all the requests of one call to one broker.
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// A longer throttle time is truncated, so that one bad value cannot stop monitoring.
const MAX_THROTTLE_TIME_MS: i32 = 30_000;
/// A broker reads no request while it writes a reply. Pipelined requests must therefore fit in the
/// socket buffers, or both sides would block on writing.
const MAX_IN_FLIGHT_BYTES: usize = 32 << 10;
const MAX_IN_FLIGHT_REQUESTS: usize = 256;

pub struct Reply<T> {
    pub body: T,
    /// The size of the frame, in bytes.
    pub size: usize,
    pub version: i16,
    pub sent_at: Time,
}

pub type ReplyResult<R> = Result<Reply<<R as Request>::Response>, Reason>;

#[derive(Default)]
struct Endpoint {
    /// `None` while a call owns the connection, so that cancelling the call closes it.
    connection: Option<BrokerConnection>,
    throttled_until: Option<Instant>,
    /// While set, calls fail immediately with this reason.
    failure: Option<Reason>,
}

pub struct ConnectionPool {
    pub connection: Arc<Connection>,
    /// The version of `connection`'s configuration with which all open connections were made.
    pub config: Arc<ClientConfig>,
    pub metrics: SelfMetrics,
    endpoints: RefCell<HashMap<BrokerAddress, Endpoint>>,
    last_error: RefCell<Option<String>>,
}

/// The state of one call to one broker, which outlives a reconnection.
struct Call<'a, T> {
    broker: BrokerId,
    address: &'a BrokerAddress,
    unanswered_items: &'a [T],
    max_batch_size: usize,
    deadline: Instant,
}

impl<T> Call<'_, T> {
    async fn run_with_deadline<V>(
        &self,
        deadline: Instant,
        future: impl Future<Output = Result<V, RequestError>>,
    ) -> Result<V, RequestError> {
        let result = timeout_at(self.deadline.min(deadline), future).await;
        heartbeat::report_progress();
        result.map_err(|_| RequestError::new(Reason::Timeout, "no reply before the deadline"))?
    }
}

impl ConnectionPool {
    pub fn new(connection: Arc<Connection>, metrics: SelfMetrics) -> Self {
        Self {
            config: connection.get_config(),
            connection,
            metrics,
            endpoints: RefCell::default(),
            last_error: RefCell::default(),
        }
    }

    pub fn is_connected(&self, address: &BrokerAddress) -> bool {
        self.get_endpoint(address).connection.is_some()
    }

    /// Closes the connections to all other addresses.
    pub fn retain_addresses(&self, is_retained: impl Fn(&BrokerAddress) -> bool) {
        (self.endpoints.borrow_mut()).retain(|address, _| is_retained(address));
    }

    /// Fails calls to `address` immediately, until `clear_failures`.
    pub fn mark_address_failed(&self, address: &BrokerAddress, reason: Reason) {
        self.get_endpoint(address).failure = Some(reason);
    }

    pub fn clear_failures(&self) {
        self.last_error.take();
        for endpoint in self.endpoints.borrow_mut().values_mut() {
            endpoint.failure = None;
        }
    }

    pub fn get_last_error(&self) -> Option<String> {
        self.last_error.borrow().clone()
    }

    /// Sends `items` in batches, and passes each item to `on_reply` in exactly one batch.
    pub async fn send_batches<R: Request, T>(
        &self,
        (broker, address): (BrokerId, &BrokerAddress),
        items: &[T],
        build_request: impl Fn(&[T], i16) -> R,
        mut on_reply: impl FnMut(&[T], ReplyResult<R>),
    ) {
        let mut call = Call {
            broker,
            address,
            unanswered_items: items,
            max_batch_size: usize::MAX,
            deadline: Instant::now() + CALL_TIMEOUT,
        };
        let failure = self.get_endpoint(address).failure;
        if let Some(reason) = failure {
            return on_reply(items, Err(reason));
        }
        while !call.unanswered_items.is_empty() {
            let was_connected = self.is_connected(address);
            let unanswered_count = call.unanswered_items.len();
            let Err(error) = self
                .run_pipeline(&mut call, &build_request, &mut on_reply)
                .await
            else {
                continue;
            };
            let batch_size = call.max_batch_size.min(call.unanswered_items.len());
            let is_connectable = self.get_endpoint(address).failure.is_none();
            // A broker closes connections that are idle or whose SASL session has expired.
            let was_stale = matches!(error.reason, Reason::Unreachable | Reason::Authentication)
                && (was_connected || call.unanswered_items.len() < unanswered_count);
            if is_connectable && error.is_oversized && batch_size > 1 {
                call.max_batch_size = batch_size / 2;
            } else if !(is_connectable && was_stale) {
                let detail = self
                    .connection
                    .redact_line(&format!("{address}: {}", error.detail));
                tracing::debug!(api = ?R::API_KEY, reason = %error.reason, detail, "request failed");
                self.last_error.replace(Some(detail));
                return on_reply(call.unanswered_items, Err(error.reason));
            }
        }
    }

    /// Runs until every item is answered, the SASL session needs renewal, or an error occurs.
    async fn run_pipeline<R: Request, T>(
        &self,
        call: &mut Call<'_, T>,
        build_request: impl Fn(&[T], i16) -> R,
        mut on_reply: impl FnMut(&[T], ReplyResult<R>),
    ) -> Result<(), RequestError> {
        let mut connection = self.take_connection(call).await?;
        let version = match connection.negotiate_version::<R>() {
            Ok(version) => version,
            // No poll succeeds without Metadata, so the next one must negotiate the versions again.
            Err(error) if R::API_KEY == ApiKey::Metadata => return Err(error),
            Err(error) => {
                self.get_endpoint(call.address).connection = Some(connection);
                return Err(error);
            }
        };
        call.max_batch_size = call.max_batch_size.min(R::get_max_batch_size(version));
        let mut batches = call.unanswered_items.chunks(call.max_batch_size).peekable();
        let (mut in_flight, mut in_flight_bytes) = (VecDeque::new(), 0);
        let mut is_paused = false;
        loop {
            while let Some(&batch) = batches.peek()
                && !is_paused
                && in_flight.len() < MAX_IN_FLIGHT_REQUESTS
                && in_flight_bytes < MAX_IN_FLIGHT_BYTES
            {
                let frame = connection.encode_request(&build_request(batch, version), version)?;
                if !in_flight.is_empty() && frame.len() > MAX_IN_FLIGHT_BYTES {
                    break;
                }
                self.wait_for_rate_limit::<R>(call.broker).await;
                in_flight.push_back((batch, frame.len(), clock::now()));
                in_flight_bytes += frame.len();
                batches.next();
                let sending = connection.send_frame::<R>(&frame);
                call.run_with_deadline(Instant::now() + REQUEST_TIMEOUT, sending)
                    .await?;
            }
            let Some((batch, frame_size, sent_at)) = in_flight.pop_front() else {
                self.get_endpoint(call.address).connection = Some(connection);
                return Ok(());
            };
            let timeout = REQUEST_TIMEOUT + R::EXTRA_TIMEOUT;
            let receiving = connection.receive_response::<R>(version);
            let (body, size) = call
                .run_with_deadline(self.get_next_send_time(call.address) + timeout, receiving)
                .await?;
            let throttle_ms = R::get_throttle_time_ms(&body, version).min(MAX_THROTTLE_TIME_MS);
            if throttle_ms > 0 {
                let until = Instant::now() + Duration::from_millis(throttle_ms as u64);
                self.get_endpoint(call.address).throttled_until = Some(until);
            }
            is_paused |= throttle_ms > 0 || connection.needs_reauthentication();
            in_flight_bytes -= frame_size;
            call.unanswered_items = &call.unanswered_items[batch.len()..];
            on_reply(
                batch,
                Ok(Reply {
                    body,
                    size,
                    version,
                    sent_at,
                }),
            );
        }
    }

    /// Waits for throttling to end, and returns an authenticated connection.
    async fn take_connection<T>(
        &self,
        call: &Call<'_, T>,
    ) -> Result<BrokerConnection, RequestError> {
        let ready_time = self.get_next_send_time(call.address);
        if ready_time >= call.deadline {
            let detail = "the broker is throttling this client or replying slowly";
            return Err(RequestError::new(Reason::Timeout, detail));
        }
        if ready_time > Instant::now() {
            sleep_until(ready_time).await;
        }
        let cached = self.get_endpoint(call.address).connection.take();
        if let Some(mut connection) = cached {
            if connection.needs_reauthentication() {
                call.run_with_deadline(ready_time + REQUEST_TIMEOUT, connection.authenticate())
                    .await?;
            }
            return Ok(connection);
        }
        let opening =
            BrokerConnection::open(call.address, self.config.clone(), self.metrics.clone());
        let result = call
            .run_with_deadline(ready_time + REQUEST_TIMEOUT, opening)
            .await;
        result.inspect_err(|error| self.mark_address_failed(call.address, error.reason))
    }

    async fn wait_for_rate_limit<R: Request>(&self, broker: BrokerId) {
        let is_fetch = R::API_KEY == ApiKey::Fetch;
        let delay = self.connection.rate_limiter.reserve(broker, is_fetch);
        if !delay.is_zero() {
            self.metrics.count_delayed_request();
            sleep(delay).await;
        }
    }

    /// The current time, or the end of throttling if that is later.
    fn get_next_send_time(&self, address: &BrokerAddress) -> Instant {
        let now = Instant::now();
        (self.get_endpoint(address).throttled_until).map_or(now, |until| until.max(now))
    }

    fn get_endpoint(&self, address: &BrokerAddress) -> RefMut<'_, Endpoint> {
        RefMut::map(self.endpoints.borrow_mut(), |endpoints| {
            endpoints.entry(address.clone()).or_default()
        })
    }
}
