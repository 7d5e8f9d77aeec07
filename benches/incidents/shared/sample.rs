//! The values that kfresh reported for one subscription at one poll.

use serde::Deserialize;
use serde_json::Value;

/// The scored fields of an entry of `topics` in the API's group. It depends only on the JSON
/// format, so that any release can be scored.
#[derive(Clone, Deserialize)]
pub struct Sample {
    /// Seconds since the start of the run.
    #[serde(skip)]
    pub at: f64,
    pub topic: Option<String>,
    pub status: String,
    pub late: bool,
    pub diagnosis: Option<Diagnosis>,
    pub total_lag: Option<i64>,
    pub lag_seconds: Option<f64>,
    pub catch_up_seconds: Option<f64>,
    pub consumers_needed: Option<u32>,
}

#[derive(Clone, Deserialize)]
pub struct Diagnosis {
    pub cause: String,
    pub remedy: String,
}

impl Sample {
    pub fn parse_topics(topics: &Value, at: f64) -> Vec<Self> {
        let samples = Vec::<Self>::deserialize(topics).expect("the `topics` of a group");
        Vec::from_iter(samples.into_iter().map(|sample| Self { at, ..sample }))
    }

    pub fn get_cause(&self) -> &str {
        (self.diagnosis.as_ref()).map_or("none", |diagnosis| &diagnosis.cause)
    }
}

/// Returns the highest `consumers_needed` of the latest poll at or before `time`.
pub fn find_recommended_member_count(samples: &[Sample], time: f64) -> Option<u32> {
    let latest = samples.iter().rfind(|sample| sample.at <= time)?.at;
    let subscriptions = samples.iter().filter(|sample| sample.at == latest);
    subscriptions
        .filter_map(|sample| sample.consumers_needed)
        .max()
}
