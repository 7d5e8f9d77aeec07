//! The JSON API's response types, also used by the web page and the terminal reports. The schema is
//! stable: fields may be added, but not renamed or removed. Unknown values are `null`.
//!
//! Doc comments on these types become descriptions in the OpenAPI document. A field whose type
//! contains an alias, such as `Name`, needs `#[schema(value_type = ...)]`.

mod clusters;
mod findings;
mod groups;
mod history;
mod keys;
mod openapi;
mod owners;
mod partitions;
mod pipelines;
mod problem_text;
mod problems;
mod query;
mod route;
mod routes;
mod scaling;
#[cfg(test)]
mod tests;
mod topics;
mod violations;

pub use clusters::*;
pub use findings::*;
pub use groups::*;
pub use history::*;
pub use openapi::*;
pub use partitions::*;
pub use pipelines::*;
pub use query::*;
pub use route::*;
pub use routes::*;
pub use scaling::*;
pub use topics::*;
