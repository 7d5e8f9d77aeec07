//! Fetches the key samples for skew analysis.

use crate::analysis::skew::{MAX_RECORDS_PER_RANGE, SampleBuilder};
use crate::kafka::records::RecordDetail;
use crate::kafka::{FetchOutcome, Fetcher};
use crate::model::FetchPurpose;
use crate::model::keys::{KeySample, SampleRequest};
use crate::support::key_hasher::KeyHasher;

/// No further builder is started once those in progress have this many ranges.
const RANGES_PER_ROUND: usize = 80;

/// Fetches `requests` a few at a time, since a builder takes far more memory than its sample, and so
/// that an exhausted budget leaves few incomplete samples.
pub fn collect_samples(
    fetcher: &mut Fetcher,
    requests: Vec<SampleRequest>,
    hasher: &KeyHasher,
) -> Vec<KeySample> {
    let (mut samples, mut requests) = (Vec::new(), requests.into_iter().peekable());
    while requests.peek().is_some() {
        let (mut builders, mut range_count) = (Vec::new(), 0);
        while let Some(request) = requests.next_if(|_| range_count < RANGES_PER_ROUND) {
            range_count += request.ranges.len();
            builders.push(SampleBuilder::new(request, hasher));
        }
        fetch_samples(fetcher, &mut builders);
        samples.extend(builders.into_iter().map(|builder| {
            let sample = builder.into_sample();
            KeySample {
                batch_bytes: fetcher.get_sampled_batch_bytes(&sample.topic).unwrap_or(0),
                ..sample
            }
        }));
    }
    samples
}

/// Fetches the ranges of `builders` until all are complete.
pub fn fetch_samples(fetcher: &mut Fetcher, builders: &mut [SampleBuilder]) {
    loop {
        let (mut range_indices, mut positions) = (Vec::new(), Vec::new());
        for (builder_index, builder) in builders.iter_mut().enumerate() {
            let planned = builder.plan_next_fetches();
            range_indices
                .extend((0..planned.len()).map(|range_index| (builder_index, range_index)));
            positions.extend(planned);
        }
        if positions.is_empty() {
            return;
        }
        let outcomes = fetcher.fetch_committed_records(
            (FetchPurpose::Sample, RecordDetail::Keys),
            &positions,
            MAX_RECORDS_PER_RANGE,
            |index, record, _| {
                let (builder_index, range_index) = range_indices[index];
                builders[builder_index].add_record(range_index, record);
            },
        );
        for ((builder_index, range_index), outcome) in range_indices.into_iter().zip(outcomes) {
            match outcome {
                FetchOutcome::Records | FetchOutcome::UncommittedRecord => {}
                FetchOutcome::Eof(offset) => {
                    builders[builder_index].skip_to_offset(range_index, offset)
                }
                FetchOutcome::Failed(reason) => {
                    builders[builder_index].record_failure(range_index, reason)
                }
            }
        }
    }
}
