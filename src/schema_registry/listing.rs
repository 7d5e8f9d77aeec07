//! The blocking requests that fill the index and load a schema. They run on background threads.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::client::{
    Client, Entry, Failure, FailureKind, RegistryOptions, escape_component, split_context,
};
use super::compile::compile_schema;
use super::index::{ListedSchema, SchemaIndex};
use crate::decode::{Schema, SchemaId, format_uuid};
use crate::model::audit::Undecodable::RegistryUnavailable;
use crate::model::{Name, Time};
use crate::support::clock;

const PAGE_SIZE: usize = 200;

/// The state that all lookups share.
pub struct Registry {
    options: RegistryOptions,
    index: Mutex<SchemaIndex>,
}

pub struct LoadedSchema {
    /// The schema's context prefix, which is empty for a GUID.
    pub context: Name,
    pub schema: Schema,
    pub byte_count: usize,
}

pub enum LookupOutcome {
    Loaded(LoadedSchema),
    /// The id is not in the index. The failure applies unless a scan finds it.
    Unlisted(Failure),
}

impl Registry {
    pub fn new(options: RegistryOptions) -> Self {
        let index = SchemaIndex::new(options.format_url_context().into());
        Self {
            options,
            index: Mutex::new(index),
        }
    }

    /// The lock is never held during a request.
    pub fn lock_index(&self) -> MutexGuard<'_, SchemaIndex> {
        self.index.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Loads the schema `id` for a record of `subject`. If `should_list`, the index is first
    /// updated with the subjects of that name.
    pub fn look_up_schema(
        &self,
        subject: &str,
        id: SchemaId,
        should_list: bool,
    ) -> Result<LookupOutcome, Failure> {
        let client = self.options.create_client()?;
        let (context, entry) = match id {
            // A GUID comes from a header that contains nothing else.
            SchemaId::Guid(guid) => {
                let path = format!("schemas/guids/{}", format_uuid(guid));
                (Name::default(), client.get_json(&path)?)
            }
            SchemaId::Number(id) => {
                let mut failure =
                    Failure::from_unusable_schema("the registry does not list its id");
                if should_list && let Some(denial) = self.list_namesakes(&client, subject, id)? {
                    failure = denial;
                }
                let listed = (self.lock_index().find_schema(subject, id))
                    .map(|((context, _), schema)| (context, schema.clone()));
                match listed {
                    None => return Ok(LookupOutcome::Unlisted(failure)),
                    Some((context, ListedSchema::Stored(entry))) => (context, entry),
                    Some((context, ListedSchema::Omitted { subject })) => {
                        let query = escape_component(&subject).to_string();
                        let entry =
                            client.get_json(&format!("schemas/ids/{id}?subject={query}"))?;
                        let subject = Some(subject);
                        (context, Entry { subject, ..entry })
                    }
                }
            }
        };
        let (schema, byte_count) = compile_schema(&client, entry)?;
        Ok(LookupOutcome::Loaded(LoadedSchema {
            context,
            schema,
            byte_count,
        }))
    }

    /// Lists the subjects called `name` until one has `id`, starting in the URL's context. Returns
    /// the failure of one that could not be listed, unless the cause is that it does not exist.
    fn list_namesakes(
        &self,
        client: &Client,
        name: &str,
        id: u32,
    ) -> Result<Option<Failure>, Failure> {
        let is_found = || self.lock_index().find_in_subject(name, id).is_some();
        let mut denial = None;
        let mut list_subject = |subject: &str| {
            if let Err(failure) = split_permanent(self.list_versions(client, subject, &is_found))?
                && failure.kind == FailureKind::Permanent(RegistryUnavailable)
            {
                denial = Some(failure);
            }
            Ok::<_, Failure>(())
        };
        list_subject(name)?;
        if !is_found() && self.options.format_url_context().is_empty() {
            let prefix = escape_component(&format!(":*:{name}")).to_string();
            let path = format!("subjects?deleted=true&subjectPrefix={prefix}");
            let subjects: Vec<String> =
                split_permanent(client.get_json(&path))?.unwrap_or_default();
            (subjects.iter())
                .filter(|subject| *subject != name && split_context(subject).1 == name)
                .try_for_each(|subject| list_subject(subject))?;
        }
        Ok(denial)
    }

    /// Adds the versions of `subject` to the index, latest first, until `is_finished`.
    fn list_versions(
        &self,
        client: &Client,
        subject: &str,
        is_finished: &dyn Fn() -> bool,
    ) -> Result<(), Failure> {
        if is_finished() {
            return Ok(());
        }
        let path = format!(
            "subjects/{}/versions?deleted=true",
            escape_component(subject)
        );
        let versions: Vec<i64> = client.get_json(&path)?;
        let mut result = Ok(());
        for &version in versions.iter().rev().take_while(|_| !is_finished()) {
            // A subject that is deleted permanently and registered again reuses version numbers.
            let is_latest = Some(&version) == versions.last();
            let key = (subject.to_owned(), version);
            if !is_latest && self.lock_index().fetched_versions.contains(&key) {
                continue;
            }
            match split_permanent(client.fetch_version(subject, version))? {
                Ok(entry) => {
                    let mut index = self.lock_index();
                    index.insert_entry(subject, entry);
                    index.fetched_versions.insert(key);
                }
                Err(failure) => result = Err(failure),
            }
        }
        result
    }

    /// Lists all schemas, for non-default naming strategies and records copied from another topic.
    /// Sends no request after `deadline`.
    pub fn scan_schemas(&self, deadline: Time) -> Result<(), Failure> {
        let client = self.options.create_client()?;
        let is_finished = || clock::now() >= deadline;
        for offset in (0..).step_by(PAGE_SIZE).take_while(|_| !is_finished()) {
            let path = format!("schemas?deleted=true&offset={offset}&limit={PAGE_SIZE}");
            let page = client.get_json::<Vec<Entry>>(&path);
            // A large registry may never answer this request in time, so only throttling ends the scan.
            let page = match page {
                Err(failure) if matches!(failure.kind, FailureKind::Transient { retry_after } if !retry_after.is_zero()) =>
                {
                    return Err(failure);
                }
                page => page,
            };
            let Ok(page) = page else {
                let mut subjects: Vec<String> = client.get_json("subjects?deleted=true")?;
                // Otherwise all scans that time out would cover the same subjects.
                fastrand::shuffle(&mut subjects);
                return subjects.iter().try_for_each(|subject| {
                    split_permanent(self.list_versions(&client, subject, &is_finished)).map(drop)
                });
            };
            let is_last_page = page.len() != PAGE_SIZE;
            for entry in page {
                let subject = entry.subject.clone().unwrap_or_default();
                self.lock_index().insert_entry(&subject, entry);
            }
            if is_last_page {
                break;
            }
        }
        Ok(())
    }
}

/// Moves a permanent failure, after which a search continues, to the inner `Result`.
fn split_permanent<T>(result: Result<T, Failure>) -> Result<Result<T, Failure>, Failure> {
    match result {
        Err(failure) if !failure.is_permanent() => Err(failure),
        result => Ok(result),
    }
}
