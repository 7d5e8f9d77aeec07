//! Starts a `Monitor` for each cluster and serves the snapshots over HTTP.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::signal::unix::{SignalKind, signal};

use crate::config::Settings;
use crate::http::server::Server;
use crate::http::{metrics, site};
use crate::monitor::Monitor;

/// Serves until SIGTERM or SIGINT. SIGHUP reloads the policies.
pub fn run_daemon(settings: Settings, on_listening: impl FnOnce(SocketAddr)) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let result = runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut hang_up = signal(SignalKind::hangup())?;
        let server = Server::bind(settings.listen, settings.web_config_file.as_deref()).await?;
        let monitors = settings.clusters.into_iter().map(Monitor::start);
        let monitors: Arc<[Monitor]> = monitors.collect::<anyhow::Result<_>>()?;
        let address = server.address()?;
        tracing::info!(%address, version = env!("CARGO_PKG_VERSION"), "listening");
        on_listening(address);

        let routes = metrics::build_routes(monitors.clone(), settings.exposition)
            .merge(site::build_routes(monitors.clone()));
        let mut server_future = std::pin::pin!(server.serve(routes));
        loop {
            tokio::select! {
                result = &mut server_future => return result,
                _ = hang_up.recv() => monitors.iter().for_each(Monitor::reload_policy),
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
            }
        }
        tracing::info!("stopping");
        Ok(())
    });
    runtime.shutdown_background();
    result
}
