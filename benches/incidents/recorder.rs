//! Polls the cluster through kfresh's library, and records all data that an engine could request.

use std::sync::Arc;

use kfresh::config::build_default_options;
use kfresh::kafka::{Connection, Poller};
use kfresh::model::{Name, Partition, Poll, Transaction, TransactionQuery};
use kfresh::policy::Policy;

use crate::shared::recording::Frame;

pub struct Recorder {
    poller: Poller,
    policy: Arc<Policy>,
    pub frames: Vec<Frame>,
}

impl Recorder {
    pub fn connect(brokers: &str, policy: &str) -> Self {
        let options = build_default_options(Connection::new(brokers, Vec::new()).unwrap());
        Self {
            poller: Poller::connect(&options.client, options.engine.scope).unwrap(),
            policy: Arc::new(Policy::parse("policy.yaml", policy).unwrap()),
            frames: Vec::new(),
        }
    }

    pub fn record_frame(&mut self) {
        let mut poll = match self.poller.poll_cluster(&self.policy) {
            Ok(poll) => poll,
            Err(error) => return eprintln!("the recording skips a failed poll: {error}"),
        };
        let partitions =
            Vec::from_iter(poll.topics.iter().enumerate().flat_map(|(index, topic)| {
                (0..topic.partitions.len() as u32)
                    .map(move |partition| (index, Partition(partition)))
            }));
        self.poller.fetch_log_starts(&mut poll, &partitions);
        let transactions = self.fetch_transactions(&poll, &partitions);
        let mut retention = Vec::new();
        if self.frames.is_empty() {
            let names = Vec::from_iter(poll.topics.iter().map(|topic| topic.name.clone()));
            retention = self.poller.fetch_retention(&names);
        }
        self.frames.push(Frame {
            poll,
            transactions,
            retention,
        });
    }

    fn fetch_transactions(
        &self,
        poll: &Poll,
        partitions: &[(usize, Partition)],
    ) -> Vec<(Name, Partition, Transaction)> {
        let queries = Vec::from_iter(partitions.iter().filter_map(|&(index, partition)| {
            let metadata = &poll.topics[index].partitions[partition.as_index()];
            Some(TransactionQuery {
                topic: poll.topics[index].name.clone(),
                partition,
                leader: metadata.leader?,
                high_watermark: metadata.high_watermark.ok()?.offset,
                describe_at: None,
            })
        }));
        let results = self.poller.fetch_transactions(&queries);
        let open = Vec::from_iter(queries.into_iter().zip(results).filter_map(
            |(query, result)| {
                let describe_at = Some(result.ok()??.first_offset);
                Some(TransactionQuery {
                    describe_at,
                    ..query
                })
            },
        ));
        let results = self.poller.fetch_transactions(&open);
        (open.into_iter().zip(results))
            .filter_map(|(query, result)| Some((query.topic, query.partition, result.ok()??)))
            .collect()
    }
}
