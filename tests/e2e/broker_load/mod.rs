//! The load that kfresh puts on brokers, and the checks that the harness applies to every test.

mod harness_checks;
mod quotas;
mod rate_limit;
mod tiered_storage;
mod transactions;
