//! Applies recorded frames to the engine, and builds the responses to its requests from them.

use std::sync::Arc;

use kfresh::analysis::{Driver, FetchJob, Observation, Request};
use kfresh::config::build_default_options;
use kfresh::kafka::Connection;
use kfresh::model::{Snapshot, Transaction, TransactionQuery};
use kfresh::policy::Policy;
use kfresh::report::api::{Query, get_group};

use crate::probes::synthesize_outcome;
use crate::scaling::GroupHistory;
use crate::shared::recording::{Frame, Header};
use crate::shared::sample::Sample;

pub fn merge_skew_causes(cause: &mut String) {
    if cause == "hot_key" {
        *cause = "hot_partition".into();
    }
}

/// Returns the samples and the snapshots of each of `header.truths`.
pub fn replay_frames(header: &Header, frames: &[Frame]) -> (Vec<Vec<Sample>>, Vec<GroupHistory>) {
    // Only the engine's options are used, so nothing connects to this address.
    let connection = Connection::new("127.0.0.1:9092", Vec::new()).unwrap();
    let policy = Policy::parse("policy.yaml", &header.policy).unwrap();
    let mut driver = Driver::new(build_default_options(connection).engine, Arc::new(policy));
    let query = Query {
        limit: Some(0),
        ..Query::default()
    };
    let mut samples = vec![Vec::new(); header.truths.len()];
    let mut histories = vec![Vec::new(); header.truths.len()];
    for frame_count in 1..=frames.len() {
        let snapshot = replay_latest_frame(&mut driver, &frames[..frame_count]);
        let at = frames[frame_count - 1].poll.ended.as_seconds() - header.started_at;
        for (truth, history) in header.truths.iter().zip(&mut histories) {
            history.extend(
                snapshot
                    .find_group(&truth.group)
                    .map(|group| (at, group.clone())),
            );
        }
        for (truth, samples) in header.truths.iter().zip(&mut samples) {
            let group = get_group(&snapshot, &truth.group, &query).expect("a declared group");
            let topics = serde_json::to_value(group.topics).unwrap();
            samples.extend(Sample::parse_topics(&topics, at));
        }
    }
    let diagnoses = (samples.iter_mut().flatten()).filter_map(|sample| sample.diagnosis.as_mut());
    diagnoses.for_each(|diagnosis| merge_skew_causes(&mut diagnosis.cause));
    (samples, histories)
}

fn replay_latest_frame(driver: &mut Driver, frames: &[Frame]) -> Snapshot {
    let at = frames[frames.len() - 1].poll.ended;
    driver.run_poll(|request| answer_request(frames, request));
    let (snapshot, actions) = driver.evaluate(at);
    let Some(FetchJob { probes, .. }) = actions.fetch_job else {
        return snapshot;
    };
    let outcomes = Vec::from_iter(probes.iter().map(|probe| synthesize_outcome(frames, probe)));
    driver.apply(Observation::Probes {
        probes,
        outcomes,
        at,
    });
    driver.apply(Observation::KeySamples {
        samples: Vec::new(),
        at,
    });
    driver.evaluate(at).0
}

/// Returns only the data that `request` specifies, from the last of `frames`.
fn answer_request(frames: &[Frame], request: Request) -> Observation {
    let frame = &frames[frames.len() - 1];
    match request {
        Request::Poll(_) => {
            let mut poll = frame.poll.clone();
            for partition in poll
                .topics
                .iter_mut()
                .flat_map(|topic| &mut topic.partitions)
            {
                partition.log_start = None;
            }
            Observation::Poll(poll)
        }
        Request::EpochEndOffsets { poll, queries } => Observation::EpochEndOffsets {
            results: vec![Ok(None); queries.len()],
            poll,
            queries,
        },
        Request::LogStartOffsets {
            mut poll,
            partitions,
        } => {
            for (topic_index, partition) in partitions {
                let index = partition.as_index();
                poll.topics[topic_index].partitions[index].log_start =
                    frame.poll.topics[topic_index].partitions[index].log_start;
            }
            Observation::LogStartOffsets(poll)
        }
        Request::CommittedOffsets { groups, .. } => {
            let requested = (frame.poll.groups.iter()).filter(|group| groups.contains(&group.id));
            Observation::CommittedOffsets(requested.cloned().collect())
        }
        Request::Transactions(queries) => Observation::Transactions {
            results: Vec::from_iter(
                queries
                    .iter()
                    .map(|query| Ok(find_transaction(frame, query))),
            ),
            queries,
        },
        Request::Retention(topics) => {
            let requested = (frames[0].retention.iter()).filter(|(name, _)| topics.contains(name));
            Observation::Retention(requested.cloned().collect())
        }
    }
}

fn find_transaction(frame: &Frame, query: &TransactionQuery) -> Option<Transaction> {
    let transaction = frame.find_transaction(&query.topic, query.partition)?;
    Some(match query.describe_at == Some(transaction.first_offset) {
        true => transaction.clone(),
        false => Transaction::new(transaction.first_offset),
    })
}
