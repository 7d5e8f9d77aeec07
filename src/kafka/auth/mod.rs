//! TLS and SASL for connections to brokers. `client_config` builds these types from properties.

mod aws;
#[cfg(feature = "kerberos")]
mod kerberos;
mod msk;
mod oidc;
mod sasl;
mod tls;
mod token;
mod token_cache;

#[cfg(feature = "kerberos")]
pub use kerberos::KerberosConfig;
pub use msk::{AssumedRole, MskSigner};
pub use oidc::{OidcClient, encode_basic_auth};
pub use sasl::{SaslMechanism, SaslSession};
pub use tls::{TlsConfig, TlsOptions};
pub use token::{TOKEN_FETCH_TIMEOUT, Token};
pub use token_cache::{TokenCache, TokenSource};
