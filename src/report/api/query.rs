//! Query parameters, filtering and pagination.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use crate::analysis::policy_checks::PolicyRule;
use crate::model::history::Trend;
use crate::model::{ClockOffset, FindingKind, GapState, Status, Time, labelled};

const DEFAULT_LIMIT: usize = 100;
pub const MAX_LIMIT: usize = 1000;
/// Limits on `q`, whose cost is multiplied by the number of items searched.
const MAX_SEARCH_WORDS: usize = 16;
const MAX_SEARCH_BYTES: usize = 1024;

labelled! {
    /// `seconds` and `lag` sort by a row's `lag_seconds` and `total_lag`, and `worst_seconds` and
    /// `worst_lag` by those of its `worst`.
    pub enum Sort {
        Worst = "worst",
        Seconds = "seconds",
        Lag = "lag",
        WorstSeconds = "worst_seconds",
        WorstLag = "worst_lag",
        Name = "name",
    }
}

/// Unknown parameters are rejected, since ignoring a misspelt filter would return wrong results.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Query {
    /// The cluster's name. Default: the first.
    pub cluster: Option<String>,
    /// The item's id or name.
    pub id: Option<String>,
    /// Words that must all occur, in any case, in a name, owner, status, cause or host. At most 16
    /// words and 1,024 bytes.
    pub q: String,
    /// Selects the items of this group.
    pub group: Option<String>,
    /// Selects the items of this topic. A group's values then cover only this topic.
    pub topic: Option<String>,
    /// Selects the items of this owner. A group's values then cover only this owner's topics.
    pub owner: Option<String>,
    /// Selects the items with this status.
    pub status: Option<Status>,
    /// Selects the groups that are late, or that are not.
    pub late: Option<bool>,
    /// Selects the findings of this kind.
    pub kind: Option<FindingKind>,
    /// Selects the gaps with this state.
    pub state: Option<GapState>,
    /// Selects the violations of this rule.
    pub rule: Option<PolicyRule>,
    /// Selects only the latest finding of each kind, state, topic and group.
    pub latest: bool,
    /// The sort order. Default: `worst`. Only `name` is stable across polls.
    pub sort: Option<Sort>,
    /// Adds the `trend` fields.
    pub trend: bool,
    /// The number of items to skip.
    pub offset: usize,
    /// The page size. Default: 100. At most 1,000.
    pub limit: Option<usize>,
}

impl Query {
    /// Returns the parameters that differ from their defaults, as URL query pairs.
    pub fn to_url_pairs(&self) -> Vec<(String, String)> {
        let Ok(Value::Object(fields)) = serde_json::to_value(self) else {
            return Vec::new();
        };
        let defaults = serde_json::json!(Self::default());
        let to_url_pair = |(name, value): (String, Value)| match value {
            _ if value == defaults[&name] => None,
            Value::String(text) => Some((name, text)),
            other => Some((name, other.to_string())),
        };
        fields.into_iter().filter_map(to_url_pair).collect()
    }

    pub fn check_search_limits(&self) -> anyhow::Result<()> {
        let (word_count, byte_count) = (self.q.split_whitespace().count(), self.q.len());
        anyhow::ensure!(
            word_count <= MAX_SEARCH_WORDS,
            "the search (q) has {word_count} words; the limit is {MAX_SEARCH_WORDS}"
        );
        anyhow::ensure!(
            byte_count <= MAX_SEARCH_BYTES,
            "the search (q) has {byte_count} bytes; the limit is {MAX_SEARCH_BYTES}"
        );
        Ok(())
    }

    /// Returns a predicate: true if each word of `q` occurs in one of the texts, ignoring case.
    pub(super) fn build_matcher(&self) -> impl Fn(&[&str]) -> bool {
        let words: Vec<_> = self.q.split_whitespace().map(str::to_lowercase).collect();
        move |texts| {
            words.is_empty() || {
                let text = texts.join(" ").to_lowercase();
                words.iter().all(|word| text.contains(word))
            }
        }
    }

    /// Applies `offset` and `limit` to `items`, and calls `build` only for those on the page.
    pub(super) fn build_page<T, U>(&self, items: Vec<T>, build: impl FnMut(T) -> U) -> Page<U> {
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
        Page {
            total: items.len(),
            offset: self.offset,
            limit,
            items: items
                .into_iter()
                .skip(self.offset)
                .take(limit)
                .map(build)
                .collect(),
        }
    }
}

/// The lag and the age at one poll.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TrendPoint {
    pub at: Time,
    pub lag: f32,
    pub seconds: Option<f32>,
}

/// Returns the points of `trend` with wall-clock times.
pub(super) fn convert_trend(trend: &Trend, clock_offset: ClockOffset) -> Vec<TrendPoint> {
    let points = trend.iter().filter_map(|(at, sample)| {
        Some(TrendPoint {
            at: clock_offset.to_wall_time(at),
            lag: sample.get_lag()? as f32,
            seconds: sample.get_seconds(),
        })
    });
    points.collect()
}

/// True if `filter` is `None` or equals `value`.
pub(super) fn matches_filter<T: PartialEq>(filter: Option<T>, value: T) -> bool {
    filter.is_none_or(|expected| expected == value)
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    /// The number of matching items across all pages.
    pub total: usize,
    pub offset: usize,
    pub limit: usize,
    pub items: Vec<T>,
}

/// Converts `seconds` to milliseconds. `None` becomes -1, which sorts below 0.
pub(super) fn to_sort_key(seconds: Option<f64>) -> i64 {
    seconds.map_or(-1, |seconds| (seconds * 1000.0) as i64)
}
