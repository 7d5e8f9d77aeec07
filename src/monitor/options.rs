//! The options of each component that monitors one cluster.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::worker::spawn_worker;
use crate::analysis::EngineOptions;
use crate::analysis::audit::AuditOptions;
use crate::kafka::{ClientOptions, FetchBudget, Fetcher};
use crate::policy::Policy;
use crate::schema_registry::{RegistryOptions, SchemaCache};

#[derive(Clone)]
pub struct MonitorOptions {
    pub client: ClientOptions,
    pub engine: EngineOptions,
    pub fetch_budget: FetchBudget,
    pub audit: AuditOptions,
    pub registry: Option<RegistryOptions>,
    pub policy: Arc<Policy>,
    /// The file or directory to reload `policy` from.
    pub policy_path: Option<PathBuf>,
    pub command: CommandOptions,
}

/// How a one-shot command's monitor differs from the daemon's, which has the defaults.
#[derive(Clone, Copy, Default)]
pub struct CommandOptions {
    /// Opens all connections during the first poll, and withholds causes that need more polls.
    pub is_one_shot: bool,
    pub skips_key_samples: bool,
    /// Polls only the topics that a monitored group consumes, or is declared to.
    pub skips_unconsumed_topics: bool,
}

impl MonitorOptions {
    pub(super) fn create_fetcher(&self) -> anyhow::Result<Fetcher> {
        Fetcher::new(&self.client, self.fetch_budget, self.engine.timing.interval)
    }

    pub(super) fn create_schema_cache(&self, pending_timeout: Option<Duration>) -> Rc<SchemaCache> {
        SchemaCache::new(self.registry.clone(), pending_timeout, |run| {
            spawn_worker("registry", run)
        })
    }
}
