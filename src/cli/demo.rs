use std::net::SocketAddr;

use super::output::{Outcome, print_text};
use crate::config::{Settings, parse_address};
use crate::monitor::logging;

#[derive(clap::Args)]
pub struct Args {
    /// The listen address for the web page, the API and the metrics
    #[arg(long, env = "KFRESH_LISTEN", value_name = "ADDRESS", default_value_t = Settings::default().listen, value_parser = parse_address)]
    listen: SocketAddr,
}

pub fn run_demo(args: Args) -> anyhow::Result<Outcome> {
    let defaults = Settings::default();
    logging::start_logging(defaults.log_level, defaults.log_format)?;
    crate::demo::run_demo_cluster(|cluster| {
        crate::daemon::run_daemon(
            Settings {
                listen: args.listen,
                clusters: vec![cluster],
                ..defaults
            },
            |address| _ = print_text(&format!("Open http://{address}/\n")),
        )
    })?;
    Ok(Outcome::Clean)
}
