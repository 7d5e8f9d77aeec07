//! Loads flags, environment variables and the config file into validated settings.

mod file;
mod filter;
mod flags;
mod layer;
mod load;
mod options;
mod settings;
mod value;

pub use flags::Flags;
pub use load::{ClusterPlan, NoBrokersError};
pub use settings::*;
pub use value::parse_address;

#[cfg(test)]
mod tests;
