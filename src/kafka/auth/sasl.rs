//! The client side of a SASL exchange, for the admin client.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail};
use bytes::Bytes;
use rsasl::callback::{Context, Request, SessionCallback, SessionData};
use rsasl::mechanisms::scram::properties::Iterations;
use rsasl::prelude::{Mechname, SASLClient, SASLConfig, Session, SessionError};
use rsasl::property::{AuthId, OAuthBearerKV, OAuthBearerToken, Password};
use secrecy::{ExposeSecret, SecretString};
use tokio::task::spawn_blocking;

#[cfg(feature = "kerberos")]
use super::kerberos::{GssapiExchange, KerberosConfig};
use super::token::Token;
use super::token_cache::TokenCache;

/// The timeout for token renewal while the current token is still valid.
const TOKEN_RENEWAL_TIMEOUT: Duration = Duration::from_secs(1);
/// librdkafka's SCRAM iteration limit. A larger count from a broker could block a thread for hours.
const MAX_SCRAM_ITERATIONS: u32 = 1_000_000;

#[derive(Clone)]
pub enum SaslMechanism {
    /// PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.
    Password {
        name: String,
        username: String,
        password: SecretString,
    },
    OAuthBearer(Arc<TokenCache>),
    #[cfg(feature = "kerberos")]
    Gssapi(Arc<KerberosConfig>),
}

impl SaslMechanism {
    /// Obtains a token, if the mechanism uses one, so that no connection is opened without it.
    pub async fn prefetch_token(&self) -> anyhow::Result<()> {
        if let Self::OAuthBearer(cache) = self
            && cache.get_unexpired_token().is_none()
        {
            fetch_token(cache).await.context("no OAuth token")?;
        }
        Ok(())
    }

    pub fn get_name(&self) -> &str {
        match self {
            Self::Password { name, .. } => name,
            Self::OAuthBearer(_) => "OAUTHBEARER",
            #[cfg(feature = "kerberos")]
            Self::Gssapi(_) => "GSSAPI",
        }
    }
}

/// Maps the broker's last message to the client's next one, or to `None` when the exchange is done.
type StepFunction = Box<dyn FnMut(Option<&[u8]>) -> anyhow::Result<Option<Vec<u8>>> + Send>;

/// Steps run on the blocking pool, because they derive keys or contact a KDC.
pub struct SaslSession(Option<StepFunction>);

impl SaslSession {
    #[cfg_attr(not(feature = "kerberos"), expect(unused_variables))]
    pub async fn start(mechanism: &SaslMechanism, host: &str) -> anyhow::Result<Self> {
        let name = mechanism.get_name();
        let step: StepFunction = match mechanism {
            SaslMechanism::Password {
                username, password, ..
            } => start_rsasl(
                name,
                Credentials::Password(username.clone(), password.clone()),
            )?,
            SaslMechanism::OAuthBearer(cache) => {
                let token = fetch_token(cache).await.context("no OAuth token")?;
                let mut step = start_rsasl(name, Credentials::Token(token))?;
                // The only challenge in this mechanism is an error report (RFC 7628).
                Box::new(move |challenge| match challenge {
                    Some(report @ [_, ..]) => bail!("{}", String::from_utf8_lossy(report)),
                    _ => step(challenge),
                })
            }
            #[cfg(feature = "kerberos")]
            SaslMechanism::Gssapi(config) => {
                let (config, host) = (config.clone(), host.to_owned());
                let mut exchange =
                    spawn_blocking(move || GssapiExchange::start(&config, &host)).await??;
                Box::new(move |challenge| exchange.step(challenge))
            }
        };
        Ok(Self(Some(step)))
    }

    /// Returns the next message to send, or `None` when the exchange is done.
    pub async fn step(&mut self, challenge: Option<Bytes>) -> anyhow::Result<Option<Vec<u8>>> {
        let mut step = self.0.take().context("the exchange was cancelled")?;
        let (message, step) = spawn_blocking(move || (step(challenge.as_deref()), step)).await?;
        self.0 = Some(step);
        message
    }
}

async fn fetch_token(cache: &Arc<TokenCache>) -> anyhow::Result<Token> {
    let shared_cache = cache.clone();
    let mut renewal = spawn_blocking(move || shared_cache.get_token());
    match tokio::time::timeout(TOKEN_RENEWAL_TIMEOUT, &mut renewal).await {
        Ok(result) => result?,
        Err(_) => match cache.get_unexpired_token() {
            Some(token) => Ok(token),
            None => renewal.await?,
        },
    }
}

fn start_rsasl(name: &str, credentials: Credentials) -> anyhow::Result<StepFunction> {
    let config = SASLConfig::builder()
        .with_defaults()
        .with_callback(credentials)?;
    let mut session: Session =
        SASLClient::new(config).start_suggested(&[Mechname::parse(name.as_bytes())?])?;
    let (is_scram, mut is_finished) = (name.starts_with("SCRAM"), false);
    Ok(Box::new(move |challenge| {
        if is_finished {
            return Ok(None);
        }
        // rsasl's SCRAM parser panics on an attribute shorter than its name and `=`.
        let is_truncated = |attribute: &[u8]| attribute.len() < 3;
        if is_scram
            && challenge.is_some_and(|text| text.split(|&byte| byte == b',').any(is_truncated))
        {
            bail!("the broker's SCRAM message has an attribute without a value");
        }
        let mut message = Vec::new();
        let state = session.step(challenge, &mut message);
        let state = state.map_err(|error| anyhow::anyhow!("{error}"))?;
        is_finished = state.is_finished();
        Ok(state.has_sent_message().then_some(message))
    }))
}

enum Credentials {
    Password(String, SecretString),
    Token(Token),
}

impl SessionCallback for Credentials {
    fn callback(
        &self,
        _: &SessionData,
        context: &Context,
        request: &mut Request,
    ) -> Result<(), SessionError> {
        if let Some(&count) = context.get_ref::<Iterations>()
            && count > MAX_SCRAM_ITERATIONS
        {
            let message = format!("iteration count {count} exceeds {MAX_SCRAM_ITERATIONS}");
            return Err(SessionError::Boxed(message.into()));
        }
        match self {
            Self::Password(username, password) => {
                request.satisfy::<AuthId>(username)?;
                request.satisfy::<Password>(password.expose_secret().as_bytes())?;
            }
            Self::Token(token) => {
                let extensions = token.extensions.iter();
                let extensions =
                    Vec::from_iter(extensions.map(|(key, value)| (&**key, value.expose_secret())));
                request.satisfy::<OAuthBearerKV>(&extensions)?;
                request.satisfy::<OAuthBearerToken>(token.value.expose_secret())?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the step function and the client's nonce.
    fn start_scram() -> (StepFunction, String) {
        let credentials = Credentials::Password("a=b,c".into(), "secret".into());
        let mut step = start_rsasl("SCRAM-SHA-256", credentials).unwrap();
        let message = String::from_utf8(step(None).unwrap().unwrap()).unwrap();
        let nonce = message.strip_prefix("n,,n=a=3Db=2Cc,r=").expect(&message);
        (step, nonce.to_owned())
    }

    #[test]
    fn scram_rejects_excessive_iteration_count() {
        let (mut step, nonce) = start_scram();
        let error = step(Some(
            format!("r={nonce}x,s=c2FsdA==,i=4000000000").as_bytes(),
        ))
        .unwrap_err();
        assert!(error.to_string().contains("exceeds 1000000"), "{error}");
    }

    #[test]
    fn scram_rejects_malformed_or_unauthenticated_broker_messages() {
        for message in [
            "",
            ",",
            "r",
            "r=",
            "r=,s=,i=",
            ",,",
            "m=",
            "r=x,s,i",
            "\u{e9},\u{e9},\u{e9}",
        ] {
            assert!(
                start_scram().0(Some(message.as_bytes())).is_err(),
                "{message}"
            );
        }
        for message in ["", "v", "v=", "e=", "e=other", "v=c2FsdA=="] {
            let (mut step, nonce) = start_scram();
            step(Some(format!("r={nonce}x,s=c2FsdA==,i=1").as_bytes())).unwrap();
            assert!(step(Some(message.as_bytes())).is_err(), "{message}");
        }
    }
}
