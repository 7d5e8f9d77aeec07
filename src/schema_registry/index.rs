//! The schemas that the registry has listed, by subject and id.
//!
//! Any binary key or payload that starts with a zero byte matches the Confluent wire format, so its
//! next four bytes may be data. They are looked up in this index, which is filled by requests that
//! do not contain them.

use hashbrown::{HashMap, HashSet};

use super::client::{Entry, split_context};
use crate::model::Name;

const MAX_TEXT_BYTES: usize = 32 << 20;

/// A context prefix and an id. Ids are unique only within a context.
pub type QualifiedId = (Name, u32);

#[derive(Clone)]
pub enum ListedSchema {
    Stored(Entry),
    /// The text did not fit in `MAX_TEXT_BYTES`.
    Omitted {
        subject: String,
    },
}

#[derive(Default)]
pub struct SchemaIndex {
    /// The prefix of the context that the registry's URL selects.
    url_context: Name,
    schemas: HashMap<QualifiedId, ListedSchema>,
    /// For each subject name without a context, the context of each of its ids.
    contexts: HashMap<String, HashMap<u32, Name>>,
    text_bytes: usize,
    /// The subjects and version numbers that need no further request.
    pub fetched_versions: HashSet<(String, i64)>,
}

impl SchemaIndex {
    pub fn new(url_context: Name) -> Self {
        Self {
            url_context,
            ..Self::default()
        }
    }

    /// Finds `id` among the versions of the subjects called `name`, in any context.
    pub fn find_in_subject(&self, name: &str, id: u32) -> Option<QualifiedId> {
        Some((self.contexts.get(name)?.get(&id)?.clone(), id))
    }

    /// Resolves `id` as `GET /schemas/ids/ID?subject=NAME` does: in the subjects called `name`,
    /// then in any subject of the URL's context.
    pub fn find_schema(&self, name: &str, id: u32) -> Option<(QualifiedId, &ListedSchema)> {
        let qualified_id =
            (self.find_in_subject(name, id)).unwrap_or_else(|| (self.url_context.clone(), id));
        let schema = self.schemas.get(&qualified_id)?;
        Some((qualified_id, schema))
    }

    /// `subject` is the one under which `entry` was listed, which may be an alias of its own.
    pub fn insert_entry(&mut self, subject: &str, mut entry: Entry) {
        let Some(id) = entry.id else {
            return;
        };
        let own_subject = entry.subject.get_or_insert_with(|| subject.into()).clone();
        let context = match (split_context(&own_subject).0, split_context(subject).0) {
            ("", "") => self.url_context.clone(),
            ("", context) | (context, _) => context.into(),
        };
        let contexts = self.contexts.entry_ref(split_context(subject).1);
        let contexts = contexts.or_default();
        if context == self.url_context || !contexts.contains_key(&id) {
            contexts.insert(id, context.clone());
        }
        self.schemas.entry((context, id)).or_insert_with(|| {
            self.text_bytes += entry.schema.len();
            match self.text_bytes <= MAX_TEXT_BYTES {
                true => ListedSchema::Stored(entry),
                false => ListedSchema::Omitted {
                    subject: own_subject,
                },
            }
        });
    }
}
