//! Synthesizes probe results, with timestamps interpolated between the recorded high watermarks.

use kfresh::model::{
    HighWatermarkSample, Offset, Probe, ProbeOutcome, READ_AHEAD_RECORDS, RecordRun, Timestamp,
};

use crate::shared::recording::Frame;

/// `frames` ends with the poll that planned `probe`.
pub fn synthesize_outcome(frames: &[Frame], probe: &Probe) -> ProbeOutcome {
    let position = &probe.from;
    let history = Vec::from_iter(frames.iter().filter_map(|frame| {
        let topic = frame.poll.find_topic(&position.topic)?;
        topic.partitions[position.partition.as_index()]
            .high_watermark
            .ok()
    }));
    let transaction =
        frames[frames.len() - 1].find_transaction(&position.topic, position.partition);
    let end = transaction.map_or(probe.high_watermark, |transaction| transaction.first_offset);
    if position.offset >= probe.high_watermark {
        ProbeOutcome::Drained(probe.high_watermark)
    } else if position.offset >= end {
        ProbeOutcome::Blocked(
            position.offset,
            estimate_timestamp(&history, position.offset),
        )
    } else {
        let count = if probe.read_ahead {
            READ_AHEAD_RECORDS
        } else {
            1
        };
        let offsets = (position.offset.0..end.0).take(count).map(Offset);
        ProbeOutcome::Records(
            offsets
                .map(|offset| RecordRun::from_record(offset, estimate_timestamp(&history, offset)))
                .collect(),
        )
    }
}

fn estimate_timestamp(history: &[HighWatermarkSample], offset: Offset) -> Option<Timestamp> {
    let index = history.partition_point(|sample| sample.offset <= offset);
    let (before, after) = (history[index.saturating_sub(1)], history.get(index)?);
    let span_ms = after.requested_at.0 - before.requested_at.0;
    let elapsed_ms = span_ms * (offset - before.offset + 1) / (after.offset - before.offset + 1);
    Some(Timestamp(before.requested_at.0 + elapsed_ms))
}
