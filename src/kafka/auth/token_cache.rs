//! Fetches OAUTHBEARER tokens once for all the clients of a cluster.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use secrecy::SecretString;

use super::msk::MskSigner;
use super::oidc::OidcClient;
use super::token::Token;
use crate::model::{ClockOffset, Time};
use crate::support::clock;
use crate::support::credentials;

/// The duration for which callers that waited for a failed fetch reuse its result.
const RETRY_BACKOFF: Duration = Duration::from_secs(2);
const MAX_RECENT_TOKENS: usize = 4;

pub enum TokenSource {
    File(PathBuf),
    Oidc(OidcClient),
    Msk(MskSigner),
    Unsecured {
        claims: serde_json::Value,
        lifetime: Duration,
    },
}

impl TokenSource {
    fn fetch_token(&self) -> anyhow::Result<Token> {
        let token = match self {
            Self::File(path) => credentials::read_text(path)
                .and_then(|text| Token::parse(text.trim(), None))
                .context("the token file")?,
            Self::Oidc(client) => client.fetch_token().context("the token endpoint")?,
            Self::Msk(signer) => signer.create_token().context("MSK IAM")?,
            Self::Unsecured { claims, lifetime } => Token::create_unsecured_jwt(claims, *lifetime)?,
        };
        ensure!(
            token.expires > clock::read_wall_clock(),
            "the newest token has expired"
        );
        Ok(token)
    }
}

pub struct TokenCache {
    source: TokenSource,
    extensions: Vec<(String, SecretString)>,
    /// The cached token. The mutex is held during a fetch.
    entry: Mutex<CacheEntry>,
    /// The recently fetched tokens, newest first.
    recent_tokens: Mutex<VecDeque<Token>>,
}

struct CacheEntry {
    result: Result<Token, String>,
    renew_at: Time,
    /// The clock offset when `renew_at` was computed. A step of the wall clock invalidates it.
    clock_offset: ClockOffset,
}

impl TokenCache {
    pub fn new(source: TokenSource, extensions: Vec<(String, SecretString)>) -> Self {
        Self {
            source,
            extensions,
            entry: Mutex::new(CacheEntry {
                result: Err(String::new()),
                renew_at: Time::default(),
                clock_offset: ClockOffset::default(),
            }),
            recent_tokens: Mutex::default(),
        }
    }

    /// Blocks while the token is renewed.
    pub fn get_token(&self) -> anyhow::Result<Token> {
        let mut entry = self.entry.lock().expect("no panic under the lock");
        let clock_offset = clock::measure_offset();
        if clock::now() >= entry.renew_at || clock_offset != entry.clock_offset {
            entry.clock_offset = clock_offset;
            let fetched = self.source.fetch_token();
            let (now, wall_time) = (clock::now(), clock::read_wall_clock());
            entry.renew_at = now + RETRY_BACKOFF;
            match (fetched, &entry.result) {
                (Ok(mut token), _) => {
                    // Both clients request a new token after 80% of the remaining lifetime.
                    entry.renew_at = now + (token.expires - wall_time) / 2;
                    token.extensions.clone_from(&self.extensions);
                    let mut recent_tokens =
                        self.recent_tokens.lock().expect("no panic under the lock");
                    recent_tokens.push_front(token.clone());
                    recent_tokens.truncate(MAX_RECENT_TOKENS);
                    entry.result = Ok(token);
                }
                (Err(error), Ok(old)) if old.expires > wall_time + RETRY_BACKOFF => {
                    tracing::warn!("keeping the old token: {error:#}");
                }
                (Err(error), _) => entry.result = Err(format!("{error:#}")),
            }
        }
        entry.result.clone().map_err(|error| anyhow!(error))
    }

    /// The tokens that a client may still hold and a broker may quote, newest first. Never blocks.
    pub fn get_recent_tokens(&self) -> VecDeque<Token> {
        self.recent_tokens
            .lock()
            .expect("no panic under the lock")
            .clone()
    }

    /// The newest token, unless it has expired. Never blocks.
    pub fn get_unexpired_token(&self) -> Option<Token> {
        self.get_recent_tokens()
            .pop_front()
            .filter(|token| token.expires > clock::read_wall_clock())
    }
}
