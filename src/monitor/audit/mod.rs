//! Fetches the records of audited topics and passes them to `analysis::audit`.

mod consumer;
mod history;
mod lookup;
mod worker;

pub use history::audit_history;
pub use worker::AuditWorker;
