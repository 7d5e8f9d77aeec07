//! Authentication, encryption and ACLs.

mod acls;
mod aws;
pub mod broker;
mod http;
mod issuer;
#[cfg(feature = "kerberos")]
mod kerberos;
mod mechanisms;
mod mock_server;
mod outgoing_http;
mod renewal;
mod schema_ids;
mod strimzi;
mod trust;
