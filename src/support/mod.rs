//! Utilities that several layers share and that do not depend on Kafka.

pub mod clock;
pub mod credentials;
pub mod errors;
pub mod format;
pub mod heartbeat;
pub mod intrinsics;
pub mod key_hasher;
pub mod text_file;
pub mod value;
pub mod web_client;
pub mod yaml;
