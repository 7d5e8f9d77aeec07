//! A proxy for plaintext brokers that counts traffic and injects latency and faults.
//!
//! It rewrites broker addresses in responses to its own, so clients cannot bypass it and each test
//! can run its own proxy for the shared broker.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, FetchResponse, ResponseHeader};
use kafka_protocol::protocol::{Decodable, HeaderVersion};

use super::load_check::{EmptyFetchCheck, RateCheck};
use super::process::find_free_address;
use super::wire::read_frame;

/// The bootstrap lists registered by [`register_plaintext`].
static PLAINTEXT_BOOTSTRAPS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Records that a [`Proxy`] can be started in front of `brokers`.
pub fn register_plaintext(brokers: &str) {
    PLAINTEXT_BOOTSTRAPS.lock().unwrap().insert(brokers.into());
}

pub fn is_plaintext(brokers: &str) -> bool {
    PLAINTEXT_BOOTSTRAPS.lock().unwrap().contains(brokers)
}

/// The API key and version of each unanswered request on a connection, by correlation id.
type PendingRequests = Mutex<HashMap<Vec<u8>, (i16, i16)>>;

/// Cumulative traffic counters.
#[derive(Clone, Debug, Default)]
pub struct Traffic {
    pub requests: u64,
    /// Response bytes received from the brokers.
    pub bytes: u64,
    /// The subset of `bytes` in Fetch responses.
    pub fetch_bytes: u64,
    pub connections: u64,
    by_api: BTreeMap<i16, u64>,
}

impl Traffic {
    pub fn count_requests(&self, api: ApiKey) -> u64 {
        self.by_api.get(&(api as i16)).copied().unwrap_or(0)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Mode {
    #[default]
    Open,
    Refusing,
    Blackhole,
    Closed,
}

type ResponseEditor = Arc<dyn Fn(ApiKey, &mut Vec<u8>) + Send + Sync>;

#[derive(Default)]
struct State {
    response_editor: Option<ResponseEditor>,
    mode: Mode,
    latency: Duration,
    broken_api: Option<i16>,
    traffic: Traffic,
    clients: HashMap<u64, TcpStream>,
    /// Per broker, the rate checks for all requests and for fetches.
    rate_checks: HashMap<SocketAddr, [RateCheck; 2]>,
    load_violations: BTreeSet<String>,
}

struct Shared {
    /// Pairs of broker address and proxy address.
    address_map: Vec<(SocketAddr, SocketAddr)>,
    state: Mutex<State>,
}

pub struct Proxy(Arc<Shared>);

impl Proxy {
    /// `brokers` lists every broker's address, comma-separated.
    pub fn start(brokers: &str) -> Self {
        let map_address = |broker: &str| {
            (
                broker.parse().unwrap(),
                find_free_address().parse().unwrap(),
            )
        };
        let address_map = brokers.split(',').map(map_address).collect();
        let shared = Arc::new(Shared {
            address_map,
            state: Mutex::default(),
        });
        for &(broker, proxy_address) in &shared.address_map {
            let listener = TcpListener::bind(proxy_address).unwrap();
            let shared = shared.clone();
            thread::spawn(move || shared.accept_connections(&listener, broker));
        }
        let proxy = Self(shared);
        register_plaintext(&proxy.bootstrap());
        proxy
    }

    /// The proxy's listen addresses, comma-separated.
    pub fn bootstrap(&self) -> String {
        self.0
            .address_map
            .iter()
            .map(|(_, proxy_address)| proxy_address.to_string())
            .collect::<Vec<_>>()
            .join(",")
    }

    pub fn get_traffic(&self) -> Traffic {
        self.0.lock_state().traffic.clone()
    }

    /// The limits of [`super::load_check`] that the traffic has exceeded so far.
    pub fn get_load_violations(&self) -> BTreeSet<String> {
        self.0.lock_state().load_violations.clone()
    }

    /// Adds `latency` to every round trip, without limiting throughput.
    pub fn set_latency(&self, latency: Duration) {
        self.0.lock_state().latency = latency;
    }

    /// Passes each reply frame, with its length prefix, to `editor`. A connection's next reply waits
    /// until `editor` returns.
    pub fn edit_replies(&self, editor: impl Fn(ApiKey, &mut Vec<u8>) + Send + Sync + 'static) {
        self.0.lock_state().response_editor = Some(Arc::new(editor));
    }

    /// Closes all open connections. New connections are still accepted.
    pub fn disconnect(&self) {
        for client in self.0.lock_state().clients.values() {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    /// Closes all open and new connections until [`Self::clear_faults`].
    pub fn refuse_connections(&self) {
        self.0.lock_state().mode = Mode::Refusing;
        self.disconnect();
    }

    /// Discards every request until [`Self::clear_faults`].
    pub fn drop_requests(&self) {
        self.0.lock_state().mode = Mode::Blackhole;
    }

    /// Closes any connection that sends an `api` request, until [`Self::clear_faults`].
    pub fn disconnect_on_api_request(&self, api: ApiKey) {
        self.0.lock_state().broken_api = Some(api as i16);
    }

    pub fn clear_faults(&self) {
        let mut state = self.0.lock_state();
        state.broken_api = None;
        let was_blackhole = std::mem::take(&mut state.mode) == Mode::Blackhole;
        drop(state);
        if was_blackhole {
            // Clients would otherwise wait for responses to the discarded requests.
            self.disconnect();
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.0.lock_state().mode = Mode::Closed;
        self.disconnect();
        for (_, proxy_address) in &self.0.address_map {
            // Unblocks `accept`, so that its thread reads `Mode::Closed`.
            let _ = TcpStream::connect(proxy_address);
        }
    }
}

impl Shared {
    fn lock_state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn accept_connections(self: Arc<Self>, listener: &TcpListener, broker: SocketAddr) {
        for client in listener.incoming().flatten() {
            let mut state = self.lock_state();
            match state.mode {
                Mode::Closed => return,
                Mode::Refusing => continue,
                Mode::Open | Mode::Blackhole => {}
            }
            state.traffic.connections += 1;
            let id = state.traffic.connections;
            state.clients.insert(id, client.try_clone().unwrap());
            let shared = self.clone();
            thread::spawn(move || {
                let _ = shared.relay_connection(&client, broker);
                shared.lock_state().clients.remove(&id);
            });
        }
    }

    fn relay_connection(&self, client: &TcpStream, address: SocketAddr) -> io::Result<()> {
        let broker = &TcpStream::connect(address)?;
        client.set_nodelay(true)?;
        broker.set_nodelay(true)?;
        let pending_requests = &Mutex::new(HashMap::new());
        let (delay, delayed) = mpsc::channel::<(Instant, Vec<u8>)>();
        thread::scope(|scope| {
            scope.spawn(move || self.read_responses(broker, pending_requests, &delay));
            scope.spawn(move || {
                let mut client = client;
                let _ = delayed.iter().try_for_each(|(due, response)| {
                    thread::sleep(due.saturating_duration_since(Instant::now()));
                    client.write_all(&response)
                });
                client.shutdown(Shutdown::Both)
            });
            let _ = self.forward_requests(client, broker, address, pending_requests);
            broker.shutdown(Shutdown::Both)
        })
    }

    fn forward_requests(
        &self,
        mut client: &TcpStream,
        mut broker: &TcpStream,
        address: SocketAddr,
        pending_requests: &PendingRequests,
    ) -> io::Result<()> {
        loop {
            let request = read_frame(&mut client)?;
            let api = i16::from_be_bytes([request[4], request[5]]);
            let version = i16::from_be_bytes([request[6], request[7]]);
            let mut state = self.lock_state();
            state.traffic.requests += 1;
            *state.traffic.by_api.entry(api).or_default() += 1;
            let [requests, fetches] = (state.rate_checks.entry(address))
                .or_insert_with(|| [RateCheck::for_requests(), RateCheck::for_fetches()]);
            let fetch_result = (api == ApiKey::Fetch as i16).then(|| fetches.add_request());
            let results = fetch_result.into_iter().chain([requests.add_request()]);
            state
                .load_violations
                .extend(results.filter_map(Result::err));
            if state.broken_api == Some(api) {
                return Ok(());
            }
            if state.mode != Mode::Blackhole {
                drop(state);
                pending_requests
                    .lock()
                    .unwrap()
                    .insert(request[8..12].to_vec(), (api, version));
                broker.write_all(&request)?;
            }
        }
    }

    fn read_responses(
        &self,
        mut broker: &TcpStream,
        pending_requests: &PendingRequests,
        delay: &mpsc::Sender<(Instant, Vec<u8>)>,
    ) {
        let mut empty_fetches = EmptyFetchCheck::default();
        while let Ok(mut response) = read_frame(&mut broker) {
            let (key, version) = pending_requests
                .lock()
                .unwrap()
                .remove(&response[4..8])
                .unwrap_or((-1, 0));
            let api = ApiKey::try_from(key).ok();
            let is_empty_fetch = api == Some(ApiKey::Fetch) && !has_records(&response, version);
            // A failed fetch can contain the address of the partition's new leader.
            if is_empty_fetch
                || matches!(
                    api,
                    Some(ApiKey::Metadata | ApiKey::FindCoordinator | ApiKey::DescribeCluster)
                )
            {
                self.rewrite_addresses(&mut response);
            }
            let editor = self.lock_state().response_editor.clone();
            if let (Some(editor), Some(api)) = (editor, api) {
                editor(api, &mut response);
            }
            let mut state = self.lock_state();
            state.traffic.bytes += response.len() as u64;
            if api == Some(ApiKey::Fetch) {
                state.traffic.fetch_bytes += response.len() as u64;
                let result = empty_fetches.add_response(!is_empty_fetch);
                state.load_violations.extend(result.err());
            }
            let _ = delay.send((Instant::now() + state.latency, response));
        }
    }

    /// In every version of these responses, the host name directly precedes its 32-bit port.
    fn rewrite_addresses(&self, response: &mut [u8]) {
        let encoded = |address: &SocketAddr| {
            let port = i32::from(address.port()).to_be_bytes();
            [address.ip().to_string().as_bytes(), &port].concat()
        };
        for (broker, proxy_address) in &self.address_map {
            let (broker, proxy_address) = (encoded(broker), encoded(proxy_address));
            let indexes: Vec<_> = memchr::memmem::find_iter(response, &broker).collect();
            for index in indexes {
                response[index..index + broker.len()].copy_from_slice(&proxy_address);
            }
        }
    }
}

/// Whether the Fetch response in `frame` has any record batch.
fn has_records(frame: &[u8], version: i16) -> bool {
    let mut body = Bytes::copy_from_slice(&frame[4..]);
    let response = ResponseHeader::decode(&mut body, FetchResponse::header_version(version))
        .and_then(|_| FetchResponse::decode(&mut body, version));
    let topics = response.expect("a valid Fetch response").responses;
    let mut partitions = topics.iter().flat_map(|topic| &topic.partitions);
    partitions.any(|partition| {
        partition
            .records
            .as_ref()
            .is_some_and(|records| !records.is_empty())
    })
}
