//! Accepts connections, and enforces the connection limit and the timeouts.
//!
//! axum-server is not used because it cannot close a connection before its first_byte request, which
//! the connection limit needs, and has no response timeout or plain HTTP on a TLS port.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

use super::middleware::{ConnectionContext, authorize_request};
use super::web_config::{WebConfig, WebConfigLoader};

const TLS_HANDSHAKE_RECORD: u8 = 22;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// At the limit, a new connection closes the oldest, so idle clients cannot block a scrape.
    pub max_connections: usize,
    /// The timeout for the TLS handshake, and for the headers of each request.
    pub request_timeout: Duration,
    /// The timeout from a request to the last byte of its response.
    pub response_timeout: Duration,
}

pub(super) const DEFAULT_LIMITS: Limits = Limits {
    max_connections: 256,
    request_timeout: Duration::from_secs(20),
    response_timeout: Duration::from_secs(60),
};

pub struct Server {
    listener: TcpListener,
    loader: Option<WebConfigLoader>,
    config: watch::Sender<Arc<WebConfig>>,
    pub(super) limits: Limits,
}

impl Server {
    pub async fn bind(listen: SocketAddr, web_config: Option<&Path>) -> anyhow::Result<Self> {
        let mut loader = web_config.map(WebConfigLoader::new);
        let config = loader.as_mut().map(WebConfigLoader::load).transpose()?;
        // `[::]` accepts both address families, but a kernel without IPv6 cannot bind it.
        let listener = match TcpListener::bind(listen).await {
            Err(error)
                if listen.ip().is_unspecified()
                    && error.raw_os_error() == Some(libc::EAFNOSUPPORT) =>
            {
                TcpListener::bind((std::net::Ipv4Addr::UNSPECIFIED, listen.port())).await
            }
            result => result,
        };
        Ok(Self {
            listener: listener.with_context(|| format!("cannot listen on {listen}"))?,
            loader,
            config: watch::Sender::new(Arc::new(config.unwrap_or_default())),
            limits: DEFAULT_LIMITS,
        })
    }

    pub fn address(&self) -> std::io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until the future is dropped.
    pub async fn serve(self, routes: Router) -> anyhow::Result<()> {
        let routes = routes.layer(axum::middleware::from_fn(authorize_request));
        let mut tasks = JoinSet::new();
        if let Some(loader) = self.loader {
            tasks.spawn(loader.watch_changes(self.config.clone()));
        }
        let mut connections: VecDeque<AbortHandle> = VecDeque::new();
        loop {
            let stream = match self.listener.accept().await {
                Ok((stream, _)) => stream,
                // Usually EMFILE, for which an immediate retry would fail again.
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_secs(1)).await;
                    continue;
                }
            };
            while tasks.try_join_next().is_some() {}
            connections.retain(|task| !task.is_finished());
            if connections.len() >= self.limits.max_connections
                && let Some(oldest) = connections.pop_front()
            {
                oldest.abort();
            }
            let connection = Connection {
                routes: TowerToHyperService::new(routes.clone()),
                config: self.config.borrow().clone(),
                reloads: self.config.subscribe(),
                limits: self.limits,
            };
            connections.push_back(tasks.spawn(async move {
                if let Err(error) = connection.serve(stream).await {
                    tracing::debug!("dropped an HTTP client: {error:#}");
                }
            }));
        }
    }
}

/// A connection keeps the web config that was active when it was accepted.
struct Connection {
    routes: TowerToHyperService<Router>,
    config: Arc<WebConfig>,
    reloads: watch::Receiver<Arc<WebConfig>>,
    limits: Limits,
}

impl Connection {
    async fn serve(&self, stream: TcpStream) -> anyhow::Result<()> {
        stream.set_nodelay(true)?;
        let Some(tls) = &self.config.tls else {
            return self.serve_http(stream, false).await;
        };
        let mut first_byte = [0];
        timeout(self.limits.request_timeout, stream.peek(&mut first_byte)).await??;
        if first_byte[0] != TLS_HANDSHAKE_RECORD {
            return self.serve_http(stream, true).await;
        }
        let stream = timeout(self.limits.request_timeout, tls.accept(stream)).await??;
        self.serve_http(stream, false).await
    }

    async fn serve_http(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        probes_only: bool,
    ) -> anyhow::Result<()> {
        let request_started = Notify::new();
        let service = service_fn(|mut request: hyper::Request<_>| {
            request_started.notify_one();
            request.extensions_mut().insert(ConnectionContext {
                config: self.config.clone(),
                probes_only,
            });
            self.routes.call(request)
        });
        let connection = hyper::server::conn::http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.limits.request_timeout)
            .max_buf_size(64 << 10)
            .serve_connection(TokioIo::new(stream), service);
        let mut connection = pin!(connection);
        let mut reloads = self.reloads.clone();
        loop {
            tokio::select! {
                result = &mut connection => return Ok(result?),
                next = timeout(self.limits.response_timeout, request_started.notified()) => next?,
                // A reload may revoke the password or certificate that this connection uses.
                Ok(()) = reloads.changed() => connection.as_mut().graceful_shutdown(),
            }
        }
    }
}
