//! Assigns retry and dead-letter topics to the shard of their source topic.

use std::collections::{BTreeMap, HashMap};

use wildmatch::WildMatch;

use super::syntax::is_glob;
use crate::model::Name;

/// One key for each connected component of the graph from source topics to their retry and
/// dead-letter topics.
#[derive(Debug, Default)]
pub struct ShardKeys {
    keys: HashMap<Name, Name>,
    /// Source globs. They share one graph node, because a topic may match several.
    globs: Vec<WildMatch>,
}

const GLOB_NODE: &str = "*";

impl ShardKeys {
    /// Each edge is `(source, target)`: a topic or glob, and its retry or dead-letter topic.
    pub fn new(mut edges: Vec<(Name, Name)>) -> Self {
        edges.sort();
        let mut globs: Vec<_> = edges
            .iter()
            .map(|(source, _)| &**source)
            .filter(|name| is_glob(name))
            .collect();
        globs.dedup();
        let mut shard_keys = Self {
            keys: HashMap::new(),
            globs: globs.into_iter().map(WildMatch::new).collect(),
        };
        let mut neighbours = BTreeMap::<&str, Vec<&str>>::new();
        for (source, target) in &edges {
            let (source, target) = (shard_keys.get_node(source), shard_keys.get_node(target));
            neighbours.entry(source).or_default().push(target);
            neighbours.entry(target).or_default().push(source);
        }
        for (source, _) in &edges {
            let key = Name::from(shard_keys.get_node(source));
            let mut pending = vec![&*key];
            while let Some(topic) = pending.pop() {
                if let Some(next) = neighbours.remove(topic) {
                    shard_keys.keys.insert(topic.into(), key.clone());
                    pending.extend(next);
                }
            }
        }
        shard_keys
    }

    fn get_node<'a>(&self, topic: &'a str) -> &'a str {
        match self.globs.iter().any(|glob| glob.matches(topic)) {
            true => GLOB_NODE,
            false => topic,
        }
    }

    pub fn get_key<'a>(&'a self, topic: &'a str) -> &'a str {
        self.keys.get(self.get_node(topic)).map_or(topic, |key| key)
    }
}
