//! The report of `kfresh keys`, from the daemon's own rates and samples.

use crate::model::keys::{KeysReport, TrafficSnapshot};
use crate::model::{Check, Snapshot};

/// Has no prediction: predictions for arbitrary partition counts would reveal a frequent key's
/// partitioner hash, which uses no secret.
pub fn get_keys_report(snapshot: &Snapshot, name: &str) -> Result<KeysReport, String> {
    let topic = (snapshot.find_topic(name)).ok_or(format!("kfresh sees no topic {name:?}"))?;
    let traffic = &topic.traffic;
    if traffic.rates.is_empty() {
        return Err(format!("kfresh has no rates for topic {name:?}"));
    }
    let offsets =
        (traffic.rates.iter()).map(|rate| Some(((*rate)? * traffic.rate_seconds).round()));
    Ok(KeysReport {
        topic: topic.name.clone(),
        since_seconds: Some(traffic.rate_seconds),
        offsets: offsets.collect(),
        traffic: TrafficSnapshot {
            // The daemon's counts are cumulative, and the report's are those of one sample.
            null_keys: None,
            blank_keys: None,
            split_keys: None,
            resize: (traffic.resize.as_ref())
                .map(|resize| resize.with_wall_time(snapshot.clock_offset)),
            ..traffic.clone()
        },
        prediction: None,
        key_secret_set: snapshot.key_secret_set,
        needs_keys: topic.find_check(Check::NullKey).is_some(),
    })
}
