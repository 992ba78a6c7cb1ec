//! `polysect coordinator`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use polysect_coordinator::{Config, Site, StateDir};
use tokio::net::TcpListener;

use crate::error::usage;
use crate::retention::{self, Limits};
use crate::session::ARTIFACT_BUDGET;
use crate::{follow, options, pools, settings, values, web};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  polysect coordinator --listen 0.0.0.0:7311 --state-dir ~/polysect")]
pub struct Args {
    /// Where agents and clients connect
    #[arg(
        long,
        value_name = "HOST:PORT",
        env = "POLYSECT_LISTEN",
        default_value = "127.0.0.1:7311"
    )]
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
    #[arg(long, value_name = "SIZE", env = "POLYSECT_ARTIFACT_BUDGET", default_value = ARTIFACT_BUDGET, value_parser = values::size)]
    artifact_budget: u64,
    /// Free artifacts that have not been used for this long
    #[arg(long, value_name = "TIME", env = "POLYSECT_KEEP_ARTIFACTS", default_value = "30d", value_parser = values::time)]
    keep_artifacts: Duration,
    /// Free a repository's source when it has had no bisect for this long
    #[arg(long, value_name = "TIME", env = "POLYSECT_KEEP_MIRRORS", default_value = "90d", value_parser = values::time)]
    keep_mirrors: Duration,
    /// Remove a finished bisect's logs and kept files after this long [default: never]
    #[arg(long, value_name = "TIME", env = "POLYSECT_KEEP_LOGS", value_parser = values::time)]
    keep_logs: Option<Duration>,
    /// Launch agents while work waits, as this TOML file says
    #[arg(long, value_name = "FILE", env = "POLYSECT_POOLS")]
    pools: Option<PathBuf>,
    /// Serve Prometheus metrics here, at /metrics, with neither TLS nor a token
    #[arg(long, value_name = "HOST:PORT", env = "POLYSECT_METRICS_LISTEN")]
    metrics_listen: Option<String>,
    #[command(flatten)]
    pub logs: options::Logs,
}

async fn listen(address: &str) -> Result<TcpListener> {
    TcpListener::bind(address)
        .await
        .map_err(|error| usage(format!("cannot listen on {address}: {error}")))
}

pub async fn run(args: Args) -> Result<()> {
    let config = Config {
        state_dir: StateDir(settings::state_dir(args.state_dir)?),
        artifact_budget: args.artifact_budget,
    };
    // Each agent takes one, and the usual soft limit is 1,024.
    if let Err(error) = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most.min(1 << 16), most))
    {
        tracing::warn!("the limit on open files was not raised: {error}");
    }
    let listener = listen(&args.listen).await?;
    let metrics = match &args.metrics_listen {
        Some(address) => Some(listen(address).await?),
        None => None,
    };
    tracing::info!("state and tokens are in {}", config.state_dir.0.display());
    let (own, port) = (listener.local_addr()?, listener.local_addr()?.port());
    let pools = args
        .pools
        .map(|file| pools::read(&settings::here()?.join(file), own))
        .transpose()?
        .unwrap_or_default();
    let address = if own.ip().is_unspecified() {
        format!("localhost:{port}")
    } else {
        own.to_string()
    };
    tracing::info!("the dashboard is at https://{address}/");
    let named = args.listen.rsplit_once(':').map(|(host, _)| host.to_owned());
    let pages = web::router(
        web::Backend::Hub { address },
        port,
        args.ui_host.into_iter().chain(named).collect(),
    );
    let limits = Limits {
        mirrors: args.keep_mirrors,
        artifacts: args.keep_artifacts,
        logs: args.keep_logs,
    };
    tokio::spawn(retention::keep_sweeping(config.state_dir.clone(), limits));
    let site = Site {
        listener,
        certificate: args.tls_cert.zip(args.tls_key),
        pages,
        metrics,
        pools,
    };
    polysect_coordinator::serve_fleet(&config, site, follow::on_interrupt()).await
}
