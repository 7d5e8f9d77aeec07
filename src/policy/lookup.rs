//! The loaded `Policy`, which resolves and caches each `TopicPolicy` and `ConsumerPolicy`.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::files::{FileVersions, get_file_versions, list_files};
use super::merge::Merge;
use super::pattern_index::{Matches, PatternIndex};
use super::resolve::{
    build_consumer_policy, build_topic_policy, estimate_size, get_group_id, get_inherited_keys,
};
use super::resolved::{ConsumerPolicy, TopicPolicy};
use super::schema::{ConsumerEntry, Defaults, PolicyFile, TopicEntry};
use super::shard_keys::ShardKeys;
use super::syntax::is_glob;
use super::validate::{check_merged_topics, normalize_file};
use crate::model::pipeline::StageId;
use crate::model::{MonitorScope, Name, Shard};
use crate::support::errors::ConfigErrors;
use crate::support::yaml::Document;

/// Bounds memory: a glob entry is copied to each topic that it matches.
const MAX_RESOLVED_SIZE: usize = 1_000_000;

/// The default is the empty policy, which declares nothing.
#[derive(Debug, Default)]
pub struct Policy {
    topics: PatternIndex<TopicEntry>,
    groups: PatternIndex<ConsumerEntry>,
    defaults: Defaults,
    /// For each group, the topic names and globs that list it under `consumers`.
    topics_by_group: HashMap<Name, Vec<Name>>,
    shard_keys: ShardKeys,
    /// The stages with an exact name. `None` if no entry has a pipeline key.
    declared_stages: Option<Vec<StageId>>,
    cache: Mutex<PolicyCache>,
    /// The file versions, captured immediately before the files were read.
    pub(super) file_versions: FileVersions,
}

/// The cache of resolved policies. It is keyed by the matching entries, so its size depends on the
/// policy and not on the cluster.
#[derive(Debug, Default)]
struct PolicyCache {
    topics: HashMap<Matches, Arc<TopicPolicy>>,
    consumers: HashMap<(Matches, Matches), Arc<ConsumerPolicy>>,
}

impl PartialEq for Policy {
    fn eq(&self, other: &Self) -> bool {
        (&self.topics, &self.groups, &self.defaults)
            == (&other.topics, &other.groups, &other.defaults)
    }
}

impl Policy {
    /// Loads a file, or a directory of files.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let file_versions = get_file_versions(path);
        let policy =
            Self::from_documents(list_files(path)?.iter().map(|file| Document::load(file)))?;
        Ok(Self {
            file_versions,
            ..policy
        })
    }

    /// `file_name` appears only in errors.
    pub fn parse(file_name: &str, text: &str) -> anyhow::Result<Self> {
        Self::from_documents([Document::parse(Path::new(file_name), text.into())])
    }

    fn from_documents(
        documents: impl IntoIterator<Item = anyhow::Result<Document>>,
    ) -> anyhow::Result<Self> {
        let mut errors = ConfigErrors::default();
        let mut merged = PolicyFile::default();
        for document in documents {
            let Some(document) = errors.record_error(document) else {
                continue;
            };
            let mut file = document.get_root().deserialize();
            errors.merge(document.into_errors());
            normalize_file(&mut file, &mut errors);
            merged.merge_from(&file, &mut |old, new| {
                let (file, line) = (old.file.display(), old.line);
                let message =
                    format!("conflicts with {file}:{line}, which sets this key to another value");
                errors.add_error_at_line(&new.file, new.line, message);
            });
        }
        errors.into_result()?;
        Self::from_merged_file(merged)
    }

    fn from_merged_file(file: PolicyFile) -> anyhow::Result<Self> {
        let (topics, groups) = (
            PatternIndex::new(file.topics),
            PatternIndex::new(file.groups),
        );
        let mut topics_by_group = HashMap::<_, Vec<_>>::new();
        let (mut diversions, mut size) = (Vec::new(), 0);
        for (topic, entry) in topics.iter() {
            // A glob matches itself.
            let layers = topics.find_layers(topic);
            size += estimate_size(&layers);
            anyhow::ensure!(
                size <= MAX_RESOLVED_SIZE,
                "with its globs applied, the policy has over {MAX_RESOLVED_SIZE} topics, consumers, labels and transitions"
            );
            for (name, consumer) in &entry.consumers {
                let group = get_group_id(name, &layers);
                let entries = groups.find_layers(&group).into_iter().chain([consumer]);
                let targets = entries.flat_map(ConsumerEntry::get_retry_and_dead_letter_topics);
                diversions.extend(targets.map(|target| (topic.clone(), target)));
                topics_by_group
                    .entry(group)
                    .or_default()
                    .push(topic.clone());
            }
        }
        check_merged_topics(&topics)?;
        let consumers = topics
            .iter()
            .flat_map(|(_, topic)| topic.consumers.values());
        let has_pipelines = (consumers.chain(groups.iter().map(|(_, group)| group)))
            .any(ConsumerEntry::has_pipeline_key);
        let mut policy = Self {
            topics,
            groups,
            defaults: file.defaults,
            topics_by_group,
            shard_keys: ShardKeys::new(diversions),
            ..Self::default()
        };
        policy.declared_stages = has_pipelines.then(|| policy.list_declared_stages());
        Ok(policy)
    }

    fn list_declared_stages(&self) -> Vec<StageId> {
        let mut stages = Vec::new();
        for topic in self.list_named_topics() {
            for (group, consumer) in &self.resolve_topic_policy(&topic).consumers {
                stages.extend(consumer.is_pipeline_stage().then(|| StageId {
                    group: group.clone(),
                    topic: Some(topic.clone()),
                }));
            }
        }
        let unlisted_groups = self.list_named_groups().into_iter().filter(|group| {
            !self.topics_by_group.contains_key(group)
                && self.resolve_group(group).is_pipeline_stage()
        });
        stages.extend(unlisted_groups.map(|group| StageId { group, topic: None }));
        stages
    }

    /// True if any entry sets `outputTopics` or `endToEndFreshness`.
    pub fn has_pipelines(&self) -> bool {
        self.declared_stages.is_some()
    }

    /// Returns the pipeline stages that the policy names without a glob. The topic is `None` for a
    /// group that no topic lists.
    pub fn get_declared_stages(&self) -> &[StageId] {
        self.declared_stages.as_deref().unwrap_or_default()
    }

    fn lock_cache(&self) -> MutexGuard<'_, PolicyCache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn resolve_topic_policy(&self, name: &str) -> Arc<TopicPolicy> {
        self.get_cached_topic(self.topics.find_matches(name))
    }

    fn get_cached_topic(&self, matches: Matches) -> Arc<TopicPolicy> {
        let resolve = |matches: &Matches| Arc::new(self.merge_topic_entries(matches));
        let mut cache = self.lock_cache();
        cache
            .topics
            .entry(matches)
            .or_insert_with_key(resolve)
            .clone()
    }

    fn merge_topic_entries(&self, matches: &Matches) -> TopicPolicy {
        let layers = self.topics.get_layers(matches);
        if layers.is_empty() {
            return TopicPolicy::default();
        }
        let mut layers_by_group = BTreeMap::<Name, Vec<&ConsumerEntry>>::new();
        for (name, entry) in layers.iter().flat_map(|layer| &layer.consumers) {
            layers_by_group
                .entry(get_group_id(name, &layers))
                .or_insert_with_key(|group| self.groups.find_layers(group))
                .push(entry);
        }
        let merged = TopicEntry::from_layers(layers);
        let inherited = get_inherited_keys(&merged);
        let consumers = layers_by_group.into_iter().map(|(group, layers)| {
            let policy = build_consumer_policy(&self.defaults, &inherited, &layers);
            (group, Arc::new(policy))
        });
        build_topic_policy(&merged, consumers.collect())
    }

    /// Returns the policy of `group` on `topic`.
    pub fn resolve_consumer_policy(&self, group: &str, topic: &str) -> Arc<ConsumerPolicy> {
        let topic_matches = self.topics.find_matches(topic);
        if self.topics_by_group.contains_key(group)
            && let Some(listed) = self
                .get_cached_topic(topic_matches.clone())
                .find_consumer(group)
        {
            return listed.clone();
        }
        self.resolve_unlisted_consumer(group, topic_matches)
    }

    /// Returns the policy of `group` as a whole. Unless `groups` sets its owner, it takes the
    /// alert routing with the highest severity among the topics that list it.
    pub fn resolve_group(&self, group: &str) -> Arc<ConsumerPolicy> {
        let policy = self.resolve_unlisted_consumer(group, Matches::new());
        let layers = self.groups.find_layers(group);
        let owner = layers.iter().rev().find_map(|layer| layer.owner.get());
        let (None, Some(topics)) = (owner.flatten(), self.topics_by_group.get(group)) else {
            return policy;
        };
        let topics = topics.iter().rev();
        let routes = topics.map(|topic| self.resolve_consumer_policy(group, topic).routing.clone());
        Arc::new(ConsumerPolicy {
            routing: routes
                .max_by_key(|routing| routing.severity)
                .unwrap_or_default(),
            ..(*policy).clone()
        })
    }

    /// Resolves the policy of a group that none of `topic_matches` lists under `consumers`.
    fn resolve_unlisted_consumer(
        &self,
        group: &str,
        topic_matches: Matches,
    ) -> Arc<ConsumerPolicy> {
        let resolve = |(group_matches, topic_matches): &(Matches, Matches)| {
            let topics = self.topics.get_layers(topic_matches).into_iter();
            let inherited =
                ConsumerEntry::from_layers(&topics.map(get_inherited_keys).collect::<Vec<_>>());
            let layers = self.groups.get_layers(group_matches);
            Arc::new(build_consumer_policy(&self.defaults, &inherited, &layers))
        };
        let key = (self.groups.find_matches(group), topic_matches);
        let mut cache = self.lock_cache();
        cache
            .consumers
            .entry(key)
            .or_insert_with_key(resolve)
            .clone()
    }

    /// Returns the keys of `topics` that are not globs.
    pub fn list_named_topics(&self) -> Vec<Name> {
        self.topics.get_exact_names()
    }

    /// Returns the keys of `groups` that are not globs.
    pub fn list_named_groups(&self) -> Vec<Name> {
        self.groups.get_exact_names()
    }

    /// Returns the groups under the `consumers` of topics that are not globs, unordered.
    pub fn iter_listed_groups(&self) -> impl Iterator<Item = &Name> {
        self.topics_by_group
            .iter()
            .filter(|(_, topics)| topics.iter().any(|topic| !is_glob(topic)))
            .map(|(group, _)| group)
    }

    /// Returns the keys of `topics`, including globs.
    pub fn iter_topic_entries(&self) -> impl Iterator<Item = &Name> {
        self.topics.iter().map(|(name, _)| name)
    }

    /// Returns the keys of `groups`, including globs.
    pub fn iter_group_entries(&self) -> impl Iterator<Item = &Name> {
        self.groups.iter().map(|(name, _)| name)
    }

    /// Returns the retry and dead-letter topics under `groups`. Their source topics are not in the
    /// policy, and may belong to any shard.
    pub fn iter_group_retry_topics(&self) -> impl Iterator<Item = Name> {
        let entries = self.groups.iter().map(|(_, entry)| entry);
        entries.flat_map(ConsumerEntry::get_retry_and_dead_letter_topics)
    }

    /// True if the instance with this `scope` monitors `topic`.
    pub fn is_topic_in_scope(&self, topic: &str, scope: &MonitorScope) -> bool {
        scope.topics.allows(topic) && !self.is_on_other_shard(topic, scope.shard)
    }

    pub fn is_on_other_shard(&self, topic: &str, shard: Shard) -> bool {
        shard.count > 1 && !shard.is_owner_of(self.get_shard_key(topic))
    }

    /// Returns the name to hash for sharding: the source topic, for a retry or dead-letter topic.
    pub fn get_shard_key<'a>(&'a self, topic: &'a str) -> &'a str {
        self.shard_keys.get_key(topic)
    }
}
