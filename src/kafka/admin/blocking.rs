//! A blocking interface to the admin client.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use anyhow::{Context, anyhow};
use kafka_protocol::messages::ApiVersionsRequest;
use tokio::runtime::Runtime;

use super::client::Client;
use super::commits::{CommitQuery, fetch_commits};
use super::epochs::fetch_epoch_end_offsets;
use super::fetch::{FetchQuery, PartitionQuery, fetch_partitions};
use super::offsets::{Lookup, PartitionLeader, fetch_high_watermarks, list_each_offset};
use super::topics::{describe_topics, fetch_retention, refresh_brokers};
use super::transactions::describe_transactions;
use crate::kafka::ClientOptions;
use crate::kafka::records::parse_batches;
use crate::metrics::self_metrics::SelfMetrics;
use crate::model::{BrokerId, EpochQuery, Name, Offset, Reason, Retention, TopicMetadata};

/// The time that `open_connections` waits for a slow broker.
const OPEN_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Admin {
    client: RefCell<Client>,
    /// `Some` until `drop` takes the runtime.
    runtime: Option<Runtime>,
}

impl Admin {
    /// Creates the client without waiting for a broker connection.
    pub fn connect(options: &ClientOptions) -> anyhow::Result<Self> {
        let client = Client::new(
            options.connection.clone(),
            SelfMetrics::new(&options.cluster),
        );
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        Ok(Self {
            client: RefCell::new(client),
            runtime: Some(runtime.context("cannot create the admin client's runtime")?),
        })
    }

    /// Runs `operation` with the current credentials, and retries brokers that failed before.
    pub(in crate::kafka) fn run<T>(&self, operation: impl AsyncFnOnce(&Client) -> T) -> T {
        self.client.borrow_mut().reset();
        self.resume(operation)
    }

    /// Runs `operation` without the brokers that have failed since the last `run`.
    pub(in crate::kafka) fn resume<T>(&self, operation: impl AsyncFnOnce(&Client) -> T) -> T {
        let runtime = self.runtime.as_ref().expect("present until dropped");
        runtime.block_on(operation(&self.client.borrow()))
    }

    /// Like `resume`, but leaves the runtime to call `on_pause` whenever `operation` waits with
    /// `is_pause_due` set.
    pub(in crate::kafka) fn resume_with_pauses(
        &self,
        operation: impl AsyncFnOnce(&Client),
        is_pause_due: &Cell<bool>,
        mut on_pause: impl FnMut(),
    ) {
        let runtime = self.runtime.as_ref().expect("present until dropped");
        let client = self.client.borrow();
        let mut task = pin!(operation(&client));
        while runtime.block_on(poll_fn(|context| match task.as_mut().poll(context) {
            Poll::Ready(()) => Poll::Ready(false),
            Poll::Pending if is_pause_due.take() => Poll::Ready(true),
            Poll::Pending => Poll::Pending,
        })) {
            on_pause();
        }
    }

    /// Connects to every broker, so that later calls need no handshake. Those calls report any error.
    pub fn open_connections(&self) {
        self.run(async |client| {
            _ = refresh_brokers(client).await;
            let routes = client.get_brokers().into_iter().map(|it| (it.id, ()));
            let build_request = |_: &[()], _| ApiVersionsRequest::default();
            let connecting = client.send_to_brokers(routes, build_request, |_, _| {});
            _ = tokio::time::timeout(OPEN_TIMEOUT, connecting).await;
        });
    }

    /// Describes the distinct `names`, with high watermarks. Unlike a listing, this distinguishes a
    /// topic that is denied from one that does not exist.
    pub fn describe_topics(
        &self,
        names: &[Name],
    ) -> anyhow::Result<Vec<Result<TopicMetadata, Reason>>> {
        self.run(async |client| {
            let topics = describe_topics(client, names).await;
            let mut topics = topics.map_err(|reason| build_cluster_error(client, reason))?;
            fetch_high_watermarks(client, topics.iter_mut().flatten()).await;
            Ok(topics)
        })
    }

    /// Describes one topic, with high watermarks.
    pub fn describe_topic(&self, name: &str) -> anyhow::Result<TopicMetadata> {
        self.describe_topics(&[name.into()])?
            .remove(0)
            .map_err(|reason| match reason {
                Reason::NotFound => anyhow!("there is no topic {name:?}"),
                Reason::Denied => anyhow!("no Describe right on the topic {name:?}"),
                _ => anyhow!("cannot describe the topic {name:?}: {reason}"),
            })
    }

    /// Returns those of `groups` on which Describe is denied. A listing omits them.
    pub fn find_denied_groups<'a>(&self, groups: &[&'a str]) -> anyhow::Result<HashSet<&'a str>> {
        self.run(async |client| {
            let coordinator = select_any_broker(client).await?;
            let queries = Vec::from_iter(groups.iter().map(|group| CommitQuery {
                group,
                coordinator,
                topics: None,
            }));
            let mut denied_groups = HashSet::new();
            fetch_commits(
                client,
                &queries,
                |_| None,
                |index, result| {
                    if matches!(result, Err(Reason::Denied)) {
                        denied_groups.insert(groups[index]);
                    }
                },
            )
            .await;
            Ok(denied_groups)
        })
    }

    /// Returns true if Describe is denied on `transactional_id`.
    pub fn is_transactional_id_denied(&self, transactional_id: &str) -> anyhow::Result<bool> {
        self.run(async |client| {
            let broker = select_any_broker(client).await?;
            let states = describe_transactions(client, [&(broker, transactional_id.into())]).await;
            Ok(matches!(
                states.get(transactional_id),
                Some(Err(Reason::Denied))
            ))
        })
    }

    /// Returns one result for each of the distinct `partitions`, whose topics this `Admin` must
    /// have described. A lookup by time gives `None` if no record has a timestamp at or after that
    /// time.
    pub fn list_offsets(
        &self,
        partitions: &[PartitionLeader],
        lookup: Lookup,
    ) -> Vec<Result<Option<Offset>, Reason>> {
        self.list_each_offset(partitions, |_| lookup)
    }

    /// Like `list_offsets`, with a lookup for each index of `partitions`.
    pub fn list_each_offset(
        &self,
        partitions: &[PartitionLeader],
        get_lookup: impl Fn(usize) -> Lookup,
    ) -> Vec<Result<Option<Offset>, Reason>> {
        let results =
            self.run(async |client| list_each_offset(client, partitions, &get_lookup).await);
        results
            .into_iter()
            .map(|result| Ok(result?.map(|sample| sample.offset)))
            .collect()
    }

    /// Returns the end offset of each query's leader epoch, if the leader's log has that epoch.
    pub fn fetch_epoch_end_offsets(
        &self,
        queries: &[EpochQuery],
    ) -> Vec<Result<Option<Offset>, Reason>> {
        self.run(async |client| fetch_epoch_end_offsets(client, queries).await)
    }

    /// Returns the end offset of the batch that contains `offset`, or `None` if it is corrupt.
    pub fn fetch_batch_end_offset(
        &self,
        (topic, partition, leader): PartitionLeader,
        offset: Offset,
    ) -> Result<Option<Offset>, Reason> {
        // A broker returns the first batch whole, whatever the limit.
        let query = FetchQuery {
            partitions: vec![PartitionQuery {
                topic,
                partition,
                offset,
                max_bytes: 1,
            }],
            max_bytes: 1,
            is_read_committed: false,
            is_retry: false,
        };
        let mut reply = self.run(async |client| fetch_partitions(client, leader, &query).await)?;
        let fetched = reply.partitions.pop().ok_or(Reason::Timeout)??;
        let list = parse_batches(&fetched.records, Vec::new());
        match list.batches.first() {
            None if !list.is_corrupt => Err(Reason::Timeout),
            batch => Ok(batch.map(|batch| batch.end_offset)),
        }
    }

    /// Returns the retention settings of the distinct `topics`, as reported by `broker`.
    pub fn fetch_retention(
        &self,
        broker: BrokerId,
        topics: &[Name],
    ) -> Vec<(Name, Result<Retention, Reason>)> {
        self.run(async |client| match refresh_brokers(client).await {
            Ok(()) => fetch_retention(client, broker, topics).await,
            Err(reason) => topics
                .iter()
                .map(|name| (name.clone(), Err(reason)))
                .collect(),
        })
    }
}

impl Drop for Admin {
    /// Shuts down the runtime without waiting for a DNS lookup or token request that has timed out.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// Any broker can test an ACL, because it checks ACLs before it checks that it is the coordinator.
async fn select_any_broker(client: &Client) -> anyhow::Result<BrokerId> {
    (refresh_brokers(client).await)
        .and_then(|()| client.select_broker())
        .map_err(|reason| build_cluster_error(client, reason))
}

fn build_cluster_error(client: &Client, reason: Reason) -> anyhow::Error {
    anyhow!(client.describe_failure(reason)).context("cannot reach Kafka")
}
