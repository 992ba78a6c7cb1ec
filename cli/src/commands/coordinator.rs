//! `polysect coordinator`.

use std::path::PathBuf;

use anyhow::Result;
use polysect_coordinator::{Config, StateDir};

use crate::error::usage;
use crate::session::ARTIFACT_BUDGET;
use crate::{follow, options, settings, web};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  polysect coordinator --listen 0.0.0.0:7311 --state-dir ~/polysect")]
pub struct Args {
    /// Where agents and clients connect
    #[arg(long, value_name = "HOST:PORT", env = "POLYSECT_LISTEN", default_value = "127.0.0.1:7311")]
    listen: String,
    /// For the journal and the source. admin.token and agent.token are written here on the first start
    #[arg(long, value_name = "DIR", env = "POLYSECT_STATE_DIR")]
    state_dir: Option<PathBuf>,
    /// The site's own certificate, with its chain, in PEM form
    #[arg(long, value_name = "FILE", env = "POLYSECT_TLS_CERT", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", env = "POLYSECT_TLS_KEY", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// A name by which browsers reach the dashboard, besides this machine's own and its addresses (repeats)
    #[arg(long, value_name = "NAME", env = "POLYSECT_UI_HOST", value_delimiter = ',')]
    ui_host: Vec<String>,
    /// The room for artifacts
    #[arg(long, value_name = "SIZE", env = "POLYSECT_ARTIFACT_BUDGET", default_value = ARTIFACT_BUDGET, value_parser = options::size)]
    artifact_budget: u64,
}

pub async fn run(args: Args) -> Result<()> {
    let config =
        Config { state_dir: StateDir(settings::state_dir(args.state_dir)?), artifact_budget: args.artifact_budget };
    let listener = tokio::net::TcpListener::bind(&args.listen)
        .await
        .map_err(|error| usage(format!("cannot listen on {}: {error}", args.listen)))?;
    tracing::info!("state and tokens are in {}", config.state_dir.0.display());
    let (own, port) = (listener.local_addr()?, listener.local_addr()?.port());
    let address = if own.ip().is_unspecified() { format!("localhost:{port}") } else { own.to_string() };
    tracing::info!("the dashboard is at https://{address}/");
    let named = args.listen.rsplit_once(':').map(|(host, _)| host.to_owned());
    let pages = web::router(web::Backend::Hub { address }, port, args.ui_host.into_iter().chain(named).collect());
    tokio::select! {
        failed = polysect_coordinator::serve_fleet(&config, listener, args.tls_cert.zip(args.tls_key), pages) => failed,
        // Everything is in the journal already, and agents keep working until the next start.
        () = follow::interrupted() => Ok(()),
    }
}
