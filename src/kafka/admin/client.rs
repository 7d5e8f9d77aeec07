//! Routes requests to the brokers of one cluster, concurrently.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use kafka_protocol::messages::{MetadataRequest, MetadataResponse};
use tokio::time::timeout;

use super::pool::{ConnectionPool, ReplyResult};
use super::request::Request;
use crate::kafka::client_config::{BrokerAddress, Connection};
use crate::metrics::self_metrics::SelfMetrics;
use crate::model::{Broker, BrokerId, Reason};

/// The delay before a Metadata request is also sent to another broker.
const HEDGE_DELAY: Duration = Duration::from_millis(1500);
/// The maximum number of slow brokers that one Metadata call waits for.
const MAX_HEDGE_COUNT: usize = 4;
/// The rate limiter's key for a bootstrap address, as in librdkafka.
const BOOTSTRAP_BROKER_ID: BrokerId = -1;

pub struct Client {
    pool: ConnectionPool,
    /// The broker addresses from the latest Metadata reply.
    brokers: RefCell<BTreeMap<BrokerId, BrokerAddress>>,
}

impl Client {
    pub fn new(connection: Arc<Connection>, metrics: SelfMetrics) -> Self {
        Self {
            pool: ConnectionPool::new(connection, metrics),
            brokers: RefCell::default(),
        }
    }

    /// Applies rotated credentials, and allows new connection attempts to brokers that failed.
    pub fn reset(&mut self) {
        let connection = &self.pool.connection;
        connection.refresh_revision();
        if !Arc::ptr_eq(&connection.get_config(), &self.pool.config) {
            self.pool = ConnectionPool::new(connection.clone(), self.pool.metrics.clone());
        }
        self.pool.clear_failures();
    }

    pub fn get_metrics(&self) -> &SelfMetrics {
        &self.pool.metrics
    }

    /// Formats `reason` with the latest connection error.
    pub fn describe_failure(&self, reason: Reason) -> String {
        match self.pool.get_last_error() {
            Some(detail) => format!("{reason}: {detail}"),
            None => reason.to_string(),
        }
    }

    /// The brokers of the latest Metadata reply, sorted by id.
    pub fn get_brokers(&self) -> Vec<Broker> {
        let to_broker = |(&id, address): (&BrokerId, &BrokerAddress)| Broker {
            id,
            address: address.to_string(),
            reachable: true,
        };
        self.brokers.borrow().iter().map(to_broker).collect()
    }

    /// Returns a broker with an open connection, or else any broker.
    pub fn select_broker(&self) -> Result<BrokerId, Reason> {
        let brokers = self.brokers.borrow();
        let selected = brokers
            .iter()
            .min_by_key(|(_, address)| !self.pool.is_connected(address));
        selected.map(|(&id, _)| id).ok_or(Reason::Unreachable)
    }

    /// Fails requests to `broker` immediately, until `reset`.
    pub fn mark_broker_unreachable(&self, broker: BrokerId) {
        if let Some(address) = self.brokers.borrow().get(&broker) {
            self.pool.mark_address_failed(address, Reason::Unreachable);
        }
    }

    /// Sends each item to its broker, in batches and in order, to all brokers concurrently.
    /// `build_request` gets a batch and the negotiated version. `on_reply` gets each item once.
    pub async fn send_to_brokers<R: Request, T>(
        &self,
        items: impl IntoIterator<Item = (BrokerId, T)>,
        build_request: impl Fn(&[T], i16) -> R,
        on_reply: impl FnMut(&[T], ReplyResult<R>),
    ) {
        let mut items_by_broker = BTreeMap::<BrokerId, Vec<T>>::new();
        for (broker, item) in items {
            items_by_broker.entry(broker).or_default().push(item);
        }
        let on_reply = RefCell::new(on_reply);
        let on_reply = |batch: &[T], reply| on_reply.borrow_mut()(batch, reply);
        join_all(items_by_broker.iter().map(async |(broker, items)| {
            let address = self.brokers.borrow().get(broker).cloned();
            match address {
                Some(address) => {
                    self.pool
                        .send_batches((*broker, &address), items, &build_request, on_reply)
                        .await
                }
                None => on_reply(items, Err(Reason::Unreachable)),
            }
        }))
        .await;
    }

    /// Returns the first usable reply from any broker, and updates the list of brokers from it.
    pub async fn send_metadata_request(
        &self,
        build_request: impl Fn(i16) -> MetadataRequest,
    ) -> Result<MetadataResponse, Reason> {
        let send = async |(broker, address): (BrokerId, BrokerAddress)| {
            let mut result = Err(Reason::Other);
            let build_request = |_: &[()], version| build_request(version);
            (self.pool)
                .send_batches((broker, &address), &[()], build_request, |_, reply| {
                    result = reply
                })
                .await;
            let response = result?.body;
            // A broker that is still starting lists no brokers, and no topics either.
            let has_brokers = !response.brokers.is_empty();
            has_brokers.then_some(response).ok_or(Reason::Unreachable)
        };
        let mut candidates = self.list_metadata_candidates().into_iter();
        let mut attempts = FuturesUnordered::new();
        let (mut failure, mut hedge_count) = (Reason::Unreachable, 0);
        loop {
            if hedge_count < MAX_HEDGE_COUNT {
                attempts.extend(candidates.next().map(&send));
            }
            match timeout(HEDGE_DELAY, attempts.next()).await {
                Ok(Some(Ok(response))) => {
                    self.update_brokers(&response);
                    return Ok(response);
                }
                Ok(Some(Err(reason))) => failure = reason,
                Ok(None) => return Err(failure),
                Err(_) => hedge_count += 1,
            }
        }
    }

    /// Connected brokers come first and in a fixed order, so that successive replies come from one
    /// broker and are never older than a previous reply. The others follow in random order.
    fn list_metadata_candidates(&self) -> Vec<(BrokerId, BrokerAddress)> {
        let network = &self.pool.config.network;
        let mut addresses: Vec<_> = self.brokers.borrow().clone().into_iter().collect();
        if addresses.is_empty() || network.rebootstraps {
            for address in &network.bootstrap_addresses {
                if addresses.iter().all(|(_, listed)| listed != address) {
                    addresses.push((BOOTSTRAP_BROKER_ID, address.clone()));
                }
            }
        }
        let (mut connected, mut others): (Vec<_>, Vec<_>) = addresses
            .into_iter()
            .partition(|(_, address)| self.pool.is_connected(address));
        fastrand::shuffle(&mut others);
        connected.append(&mut others);
        connected
    }

    fn update_brokers(&self, response: &MetadataResponse) {
        let brokers = response.brokers.iter().map(|broker| {
            let address = BrokerAddress {
                host: broker.host.trim_matches(['[', ']']).to_owned(),
                port: broker.port.try_into().unwrap_or(0),
            };
            (broker.node_id.0, address)
        });
        let brokers: BTreeMap<_, _> = brokers.collect();
        (self.pool).retain_addresses(|address| brokers.values().any(|listed| listed == address));
        self.brokers.replace(brokers);
    }
}

/// Pairs each item of `batch` with the entry of a reply that has the same key, in any order. An
/// item that the reply omits gets `MalformedReply`, never a default value.
pub fn match_entries<'a, T, K: std::hash::Hash + Eq, E>(
    batch: &'a [T],
    get_key: impl Fn(&'a T) -> K,
    entries: Result<impl IntoIterator<Item = (K, E)>, Reason>,
) -> impl Iterator<Item = (&'a T, Result<E, Reason>)> {
    let mut entries = entries.map(foldhash::HashMap::from_iter);
    batch.iter().map(move |item| {
        let entry = match &mut entries {
            Ok(entries) => entries.remove(&get_key(item)).ok_or(Reason::MalformedReply),
            Err(reason) => Err(*reason),
        };
        (item, entry)
    })
}
