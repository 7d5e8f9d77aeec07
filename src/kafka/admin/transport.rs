//! Opens a TCP or TLS stream to a broker.

use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::time::Duration;

use futures_util::future::select_ok;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::task::spawn_blocking;
use tokio_openssl::SslStream;

use super::error::RequestError;
use crate::kafka::auth::TlsConfig;
use crate::kafka::client_config::{BrokerAddress, ClientConfig};
use crate::model::Reason;

/// The delay before each further IP address of a host is tried in parallel (RFC 8305).
const CONNECTION_ATTEMPT_DELAY: Duration = Duration::from_millis(250);

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// Returns the stream, and the host name that TLS and Kerberos authenticate.
pub async fn open_stream(
    address: &BrokerAddress,
    config: &ClientConfig,
) -> Result<(Box<dyn Stream>, String), RequestError> {
    let network = &config.network;
    let socket_addresses = lookup_host((&*address.host, address.port)).await?;
    let attempts: Vec<_> = (0..)
        .zip(socket_addresses.filter(|resolved| network.allows_ip_address(resolved.ip())))
        .map(|(index, resolved)| {
            Box::pin(connect_after_delay(
                resolved,
                CONNECTION_ATTEMPT_DELAY * index,
            ))
        })
        .collect();
    if attempts.is_empty() {
        let detail = "the host has no address in broker.address.family";
        return Err(RequestError::new(Reason::Unreachable, detail));
    }
    let stream = select_ok(attempts).await?.0;
    stream.set_nodelay(true)?;
    let mut host = address.host.clone();
    if network.resolves_canonical_names && network.bootstrap_addresses.contains(address) {
        host = resolve_canonical_name(stream.peer_addr()?.ip())
            .await
            .unwrap_or(host);
    }
    match &config.tls {
        Some(tls) => Ok((Box::new(start_tls(stream, &host, tls).await?), host)),
        None => Ok((Box::new(stream), host)),
    }
}

async fn connect_after_delay(address: SocketAddr, delay: Duration) -> std::io::Result<TcpStream> {
    tokio::time::sleep(delay).await;
    TcpStream::connect(address).await
}

async fn resolve_canonical_name(ip_address: IpAddr) -> Option<String> {
    let lookup = spawn_blocking(move || dns_lookup::lookup_addr(&ip_address));
    lookup.await.ok()?.ok()
}

async fn start_tls(
    stream: TcpStream,
    host: &str,
    tls: &TlsConfig,
) -> Result<SslStream<TcpStream>, RequestError> {
    let mut stream = (tls.create_session(host))
        .and_then(|session| SslStream::new(session, stream))
        .map_err(|error| RequestError::new(Reason::Other, error))?;
    let Err(error) = Pin::new(&mut stream).connect().await else {
        return Ok(stream);
    };
    let mut detail = format!("TLS handshake failed: {error}");
    let verify_result = stream.ssl().verify_result();
    if verify_result.as_raw() != 0 {
        detail = format!("TLS certificate verify failed: {verify_result}");
    }
    let reason = match error.ssl_error() {
        Some(_) => Reason::Authentication,
        None => Reason::Unreachable,
    };
    Err(RequestError::new(reason, detail))
}
