//! One authenticated connection to a broker, with its negotiated API versions.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiVersionsRequest, SaslAuthenticateRequest, SaslHandshakeRequest};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::Instant;

use super::codec::{decode_response, encode_request};
use super::error::{RequestError, check_error_code};
use super::request::{Request, to_protocol_string};
use super::transport::{Stream, open_stream};
use crate::kafka::auth::SaslSession;
use crate::kafka::client_config::{BrokerAddress, ClientConfig};
use crate::metrics::self_metrics::SelfMetrics;
use crate::model::Reason;

/// The first bytes of a TLS alert record, which a TLS listener sends to a plaintext client.
const TLS_ALERT_PREFIX: [u8; 2] = [0x15, 0x03];
const MAX_SESSION_LIFETIME_MS: i64 = 86_400_000;

/// After an error or a cancelled call, the stream is desynchronized and must be dropped.
pub struct BrokerConnection {
    stream: Box<dyn Stream>,
    host: String,
    config: Arc<ClientConfig>,
    metrics: SelfMetrics,
    api_versions: Vec<ApiVersion>,
    /// The correlation ids of the next request and the next reply. A broker replies in order.
    next_request_id: i32,
    next_reply_id: i32,
    reauthenticate_at: Option<Instant>,
}

impl BrokerConnection {
    pub async fn open(
        address: &BrokerAddress,
        config: Arc<ClientConfig>,
        metrics: SelfMetrics,
    ) -> Result<Self, RequestError> {
        if let Some(mechanism) = &config.sasl {
            let result = mechanism.prefetch_token().await;
            result.map_err(|error| RequestError::new(Reason::Authentication, error))?;
        }
        let (stream, host) = open_stream(address, &config).await?;
        let mut connection = Self {
            stream,
            host,
            config,
            metrics,
            api_versions: Vec::new(),
            next_request_id: 0,
            next_reply_id: 0,
            reauthenticate_at: None,
        };
        let response = connection.call(&ApiVersionsRequest::default(), 0).await?;
        check_error_code(response.error_code).map_err(|_| {
            let detail = format!("ApiVersions failed: error_code={}", response.error_code);
            RequestError::new(Reason::Other, detail)
        })?;
        connection.api_versions = response.api_keys;
        connection.authenticate().await?;
        Ok(connection)
    }

    /// Returns the highest version of `R` that both sides support.
    pub fn negotiate_version<R: Request>(&self) -> Result<i16, RequestError> {
        let (min_version, max_version) = R::VERSIONS.into_inner();
        (self.api_versions.iter())
            .filter(|api| api.api_key == R::API_KEY as i16)
            .map(|api| api.min_version.max(min_version)..=api.max_version.min(max_version))
            .find_map(Iterator::max)
            .ok_or_else(|| {
                let detail = format!(
                    "the broker has no {:?} version from {min_version} to {max_version}",
                    R::API_KEY
                );
                RequestError::new(Reason::Unsupported, detail)
            })
    }

    pub fn needs_reauthentication(&self) -> bool {
        self.reauthenticate_at
            .is_some_and(|at| Instant::now() >= at)
    }

    /// Runs the SASL exchange, if one is configured. No request may be in flight (KIP-368).
    pub async fn authenticate(&mut self) -> Result<(), RequestError> {
        let Some(mechanism) = self.config.sasl.clone() else {
            return Ok(());
        };
        let name = mechanism.get_name();
        let to_error = |cause: String| {
            let detail = format!("SASL {name} authentication failed: {cause}");
            RequestError::new(Reason::Authentication, detail)
        };
        let wrap_error = |error: anyhow::Error| to_error(format!("{error:#}"));
        let mut session = SaslSession::start(&mechanism, &self.host)
            .await
            .map_err(wrap_error)?;
        let handshake_version = self.negotiate_version::<SaslHandshakeRequest>();
        let handshake_version = handshake_version.map_err(|error| to_error(error.detail))?;
        let version = self.negotiate_version::<SaslAuthenticateRequest>();
        let version = version.map_err(|error| to_error(error.detail))?;

        let request = SaslHandshakeRequest::default().with_mechanism(to_protocol_string(name));
        let response = self.call(&request, handshake_version).await?;
        if response.error_code != 0 {
            let enabled: Vec<&str> = response.mechanisms.iter().map(|name| &**name).collect();
            return Err(to_error(format!(
                "error_code={}, and the listener's mechanisms are {enabled:?}",
                response.error_code
            )));
        }
        let mut challenge = None;
        while let Some(message) = session.step(challenge).await.map_err(wrap_error)? {
            let sent_at = Instant::now();
            let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
            let response = self.call(&request, version).await?;
            if response.error_code != 0 {
                return Err(to_error(
                    response.error_message.unwrap_or_default().to_string(),
                ));
            }
            let lifetime_ms = response.session_lifetime_ms.min(MAX_SESSION_LIFETIME_MS);
            self.reauthenticate_at = (lifetime_ms > 0)
                .then(|| sent_at + Duration::from_millis(lifetime_ms as u64 * 4 / 5));
            challenge = Some(response.auth_bytes);
        }
        Ok(())
    }

    async fn call<R: Request>(
        &mut self,
        request: &R,
        version: i16,
    ) -> Result<R::Response, RequestError> {
        let frame = self.encode_request(request, version)?;
        self.send_frame::<R>(&frame).await?;
        Ok(self.receive_response::<R>(version).await?.0)
    }

    /// The frame is valid only as the next one sent on this connection.
    pub fn encode_request<R: Request>(
        &self,
        request: &R,
        version: i16,
    ) -> Result<Vec<u8>, RequestError> {
        encode_request(
            request,
            version,
            self.next_request_id,
            &self.config.network.client_id,
        )
        .map_err(|error| RequestError::new(Reason::Other, error))
    }

    pub async fn send_frame<R: Request>(&mut self, frame: &[u8]) -> Result<(), RequestError> {
        self.metrics.count_request(R::OPERATION);
        self.next_request_id = self.next_request_id.wrapping_add(1);
        Ok(self.stream.write_all(frame).await?)
    }

    /// Returns the response and the size of its frame.
    pub async fn receive_response<R: Request>(
        &mut self,
        version: i16,
    ) -> Result<(R::Response, usize), RequestError> {
        let frame = self.read_frame().await?;
        let (correlation_id, size) = (self.next_reply_id, frame.len());
        self.next_reply_id = correlation_id.wrapping_add(1);
        let response = decode_response::<R>(frame, version, correlation_id).map_err(|error| {
            let cause = error.to_string();
            let detail = format!("{:?} v{version}: {}", R::API_KEY, cause.trim_end());
            RequestError::new(Reason::MalformedReply, detail)
        })?;
        Ok((response, size))
    }

    async fn read_frame(&mut self) -> Result<Bytes, RequestError> {
        let size = self.stream.read_u32().await?;
        if size.to_be_bytes().starts_with(&TLS_ALERT_PREFIX) && self.next_reply_id == 0 {
            let detail = "the listener uses TLS; set security.protocol to SSL or SASL_SSL";
            return Err(RequestError::new(Reason::Unreachable, detail));
        }
        let max_size = self.config.network.max_reply_size;
        if size > max_size {
            let detail = format!("reply size {size} exceeds receive.message.max.bytes={max_size}");
            return Err(RequestError {
                is_oversized: true,
                ..RequestError::new(Reason::MalformedReply, detail)
            });
        }
        let mut frame = vec![0; size as usize];
        self.stream.read_exact(&mut frame).await?;
        Ok(frame.into())
    }
}
