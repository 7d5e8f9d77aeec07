//! The topics, groups and records that one instance monitors.

use regex_lite::Regex;
use wildmatch::WildMatch;

use super::{Reason, TopicMetadata, labelled};

#[derive(Debug, Clone)]
pub enum Pattern {
    Exact(String),
    Glob(WildMatch),
    Regex(Regex),
}

impl Pattern {
    fn matches(&self, name: &str) -> bool {
        match self {
            Self::Exact(exact) => exact == name,
            Self::Glob(glob) => glob.matches(name),
            Self::Regex(regex) => regex.is_match(name),
        }
    }
}

/// Include and exclude patterns for names. The default allows every name.
#[derive(Debug, Clone, Default)]
pub struct NameFilter {
    pub include: Vec<Pattern>,
    pub exclude: Vec<Pattern>,
}

impl NameFilter {
    /// Allows only `name`, which is not interpreted as a pattern.
    pub fn from_exact_name(name: &str) -> Self {
        Self {
            include: vec![Pattern::Exact(name.into())],
            exclude: Vec::new(),
        }
    }

    pub fn allows(&self, name: &str) -> bool {
        let matches_any =
            |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(name));
        (self.include.is_empty() || matches_any(&self.include)) && !matches_any(&self.exclude)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Shard {
    pub index: u32,
    pub count: u32,
}

impl Default for Shard {
    fn default() -> Self {
        Self { index: 0, count: 1 }
    }
}

impl Shard {
    /// The hash function must not change between releases, or shards assign `name` inconsistently
    /// during a rollout.
    pub fn is_owner_of(self, name: &str) -> bool {
        self.count == 1
            || xxhash_rust::xxh3::xxh3_64(name.as_bytes()) % u64::from(self.count)
                == u64::from(self.index)
    }
}

/// The name filters and the shard of one instance. The default covers the whole cluster.
#[derive(Debug, Clone, Default)]
pub struct MonitorScope {
    pub topics: NameFilter,
    pub groups: NameFilter,
    pub shard: Shard,
}

labelled! {
    /// The topics whose records may be fetched: the value of `--read-records`.
    pub enum ReadRecords {
        All = "all",
        Declared = "declared",
        None = "none",
    }
}

impl ReadRecords {
    pub fn allows(self, is_declared: bool) -> bool {
        self == Self::All || (self == Self::Declared && is_declared)
    }

    /// Returns the reason why the records of `topic` cannot be fetched: this option, or else a
    /// missing Read ACL.
    pub fn find_restriction(self, is_declared: bool, topic: &TopicMetadata) -> Option<Reason> {
        match self.allows(is_declared) {
            true => topic.is_read_denied().then_some(Reason::Denied),
            false => Some(Reason::ReadsOff),
        }
    }
}
