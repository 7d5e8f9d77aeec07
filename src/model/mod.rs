//! The types shared by every layer: ids, observations, findings and the snapshot.

pub mod audit;
mod availability;
pub mod check;
mod consumer;
pub mod diagnosis;
mod finding;
pub mod history;
mod ids;
pub mod keys;
pub mod pipeline;
mod poll;
pub mod position;
mod probe;
mod reason;
mod record;
mod record_run;
mod routing;
pub mod scaling;
mod scope;
mod slo;
mod snapshot;
mod time;
mod transaction;

pub use availability::*;
pub use consumer::*;
pub use finding::*;
pub use ids::*;
pub use poll::*;
pub use probe::*;
pub use reason::*;
pub use record::*;
pub use record_run::*;
pub use routing::*;
pub use scope::*;
pub use slo::*;
pub use snapshot::*;
pub use time::*;
pub use transaction::*;

/// Declares an enum whose variants have the same string representation in labels, logs and JSON.
/// `$text` is a `tt`, because `ToSchema` does not find a `literal` fragment in `serde(rename)`.
macro_rules! labelled {
    ($(#[$doc:meta])* pub enum $name:ident { $($(#[$vdoc:meta])* $variant:ident = $text:tt,)+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        pub enum $name { $($(#[$vdoc])* #[serde(rename = $text)] $variant,)+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            pub const fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text,)+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
pub(crate) use labelled;
