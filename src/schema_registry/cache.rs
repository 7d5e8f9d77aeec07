//! An LRU cache of parsed schemas, and the other state that the subjects of one thread share.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;

use super::client::RegistryOptions;
use super::listing::{LoadedSchema, Registry};
use super::scan::Scanner;
use super::task::{SpawnThread, TaskSpawner};
use crate::decode::{Schema, SchemaId};
use crate::model::{Name, Time};
use crate::support::clock;

/// The `pending_timeout` of a command that must end.
pub const ONE_SHOT_TIMEOUT: Duration = Duration::from_secs(20);

const MAX_SCHEMAS: usize = 10_000;
const MAX_BYTES: usize = 32 << 20;
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub struct SchemaCache {
    pub(super) registry: Option<Arc<Registry>>,
    pub(super) pending_timeout: Option<Duration>,
    pub(super) spawner: TaskSpawner,
    pub(super) scanner: RefCell<Scanner>,
    /// Holds the only lasting strong references, so that eviction frees a schema.
    schemas: RefCell<HashMap<(Name, SchemaId), Rc<CachedSchema>>>,
    byte_count: Cell<usize>,
    use_count: Cell<u64>,
    pub(super) last_error: RefCell<Option<String>>,
    next_warning: Cell<Time>,
}

pub(super) struct CachedSchema {
    schema: Rc<Schema>,
    byte_count: usize,
    last_use: Cell<u64>,
}

impl SchemaCache {
    /// Creates a cache that all decoders of one thread share. A schema that is still pending after
    /// `pending_timeout` is reported as `RegistryUnavailable`; with `None` it stays pending.
    pub fn new(
        options: Option<RegistryOptions>,
        pending_timeout: Option<Duration>,
        spawn_thread: SpawnThread,
    ) -> Rc<Self> {
        Rc::new(Self {
            registry: options.map(|options| Arc::new(Registry::new(options))),
            pending_timeout,
            spawner: TaskSpawner::new(spawn_thread),
            scanner: RefCell::new(Scanner::new(spawn_thread)),
            schemas: RefCell::default(),
            byte_count: Cell::default(),
            use_count: Cell::default(),
            last_error: RefCell::default(),
            next_warning: Cell::default(),
        })
    }

    /// Returns the latest error that made a record undecodable.
    pub fn get_last_error(&self) -> Option<String> {
        self.last_error.borrow().clone()
    }

    #[inline]
    pub(super) fn use_schema(&self, cached: &CachedSchema) -> Rc<Schema> {
        self.use_count.set(self.use_count.get() + 1);
        cached.last_use.set(self.use_count.get());
        cached.schema.clone()
    }

    /// Keeps the existing schema if another subject has loaded the same one.
    pub(super) fn insert_schema(&self, id: SchemaId, loaded: LoadedSchema) -> Rc<CachedSchema> {
        let (schemas, key) = (&mut *self.schemas.borrow_mut(), (loaded.context, id));
        if let Some(cached) = schemas.get(&key) {
            return cached.clone();
        }
        let mut byte_count = self.byte_count.get() + loaded.byte_count;
        while (schemas.len() >= MAX_SCHEMAS || byte_count > MAX_BYTES)
            && let Some((oldest_key, oldest)) =
                (schemas.iter()).min_by_key(|(_, cached)| cached.last_use.get())
        {
            byte_count -= oldest.byte_count;
            schemas.remove(&oldest_key.clone());
        }
        self.byte_count.set(byte_count);
        let cached = Rc::new(CachedSchema {
            schema: loaded.schema.into(),
            byte_count: loaded.byte_count,
            last_use: self.use_count.clone(),
        });
        schemas.insert(key, cached.clone());
        cached
    }

    pub(super) fn log_failure(&self, subject: &str, problem: &str, consequence: &str) {
        let now = clock::now();
        if now >= self.next_warning.get() {
            tracing::warn!(subject, problem, "cannot load a schema; {consequence}");
            self.next_warning.set(now + WARNING_INTERVAL);
        }
    }
}
