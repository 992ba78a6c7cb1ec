//! `polysect agent`: runs steps for a fleet's coordinator.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use polysect_client::error::usage;
use polysect_repo::user::location::host_name;
use polysect_store::files;
use polysect_text::key;

use crate::logging::Logs;
use crate::retention::{self, ARTIFACT_BUDGET, Limits};
use crate::{interrupt, network, rigs, settings, values};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  polysect agent --coordinator hub:7311 --token-file agent.token --slots 4 --label cpu
  polysect agent --coordinator hub:7311 --token-file agent.token --slots 0 --label gpu --ssh rig1 --ssh rig2")]
pub struct Args {
    /// The coordinator to work for
    #[arg(long, value_name = "HOST:PORT", env = "POLYSECT_COORDINATOR")]
    coordinator: String,
    /// An agent's token
    #[arg(long, value_name = "FILE", env = "POLYSECT_TOKEN_FILE")]
    token_file: PathBuf,
    /// For mirrors, checkouts and results that are yet to be handed in
    #[arg(long, value_name = "DIR", env = "POLYSECT_STATE_DIR")]
    state_dir: Option<PathBuf>,
    /// [default: this machine's name]
    #[arg(long, env = "POLYSECT_NAME")]
    name: Option<String>,
    /// How many steps run on this machine at once
    #[arg(long, value_name = "N", env = "POLYSECT_SLOTS", default_value_t = 1)]
    slots: u32,
    /// For --build-on and --test-on (repeats). Rigs have their agent's labels
    #[arg(long, value_name = "LABEL", env = "POLYSECT_LABEL", value_delimiter = ',')]
    label: Vec<String>,
    /// A rig to test on (repeats)
    #[arg(long, value_name = "HOST[:DIR]")]
    ssh: Vec<String>,
    /// Use this file in place of your ssh configuration
    #[arg(long, value_name = "FILE")]
    ssh_config: Option<PathBuf>,
    /// On a rig: succeed only if it is fit for a test. A bisect may give its own
    #[arg(long, value_name = "LINE", requires = "ssh")]
    rig_health: Option<String>,
    /// From here: bring the dead rig $BISECT_WORKER back. A bisect may give its own
    #[arg(long, value_name = "LINE", requires = "ssh")]
    rig_reset: Option<String>,
    /// The room for artifacts
    #[arg(long, value_name = "SIZE", env = "POLYSECT_ARTIFACT_BUDGET")]
    #[arg(default_value = ARTIFACT_BUDGET, value_parser = values::size)]
    artifact_budget: u64,
    /// Free checkouts, mirrors and artifacts that have not been used for this long
    #[arg(long, value_name = "TIME", env = "POLYSECT_KEEP_MIRRORS", default_value = "30d", value_parser = values::time)]
    keep_mirrors: Duration,
    /// Exit after this long without a step
    #[arg(long, value_name = "TIME", env = "POLYSECT_IDLE_EXIT", value_parser = values::time)]
    idle_exit: Option<Duration>,
    /// Hold each result for a second, and withdraw it on SIGTERM: a cluster manager signals the tests too
    #[arg(long, env = "POLYSECT_PREEMPTIBLE")]
    preemptible: bool,
    #[command(flatten)]
    pub logs: Logs,
}

pub async fn run(args: Args) -> Result<()> {
    if args.slots == 0 && args.ssh.is_empty() {
        return Err(usage("an agent with no --slots needs a rig; name one with --ssh"));
    }
    let connection = network::connect(&args.coordinator, Some(&args.token_file))?;
    let name = args.name.unwrap_or_else(host_name);
    let state = settings::state_dir(args.state_dir)?;

    let home = state.0.join("agents").join(key([&name]));
    if let Err(error) = files::private_dir(&home) {
        return Err(usage(format!(
            "cannot make the state folder {}: {error}",
            state.0.display()
        )));
    }
    let Some(_lock) = files::try_lock(&home.join("lock"))? else {
        return Err(usage(format!(
            "an agent named {name} is running here already; give another --name"
        )));
    };

    let limits = Limits {
        mirrors: args.keep_mirrors,
        artifacts: args.keep_mirrors,
        logs: None,
    };
    tokio::spawn(retention::keep_sweeping(state.clone(), limits));
    let config = polysect_agent::Config {
        name,
        slots: args.slots,
        labels: args.label,
        rigs: rigs::read(&args.ssh, args.ssh_config.as_deref())?,
        ssh_config: args.ssh_config,
        rig_health: args.rig_health.unwrap_or_default(),
        rig_reset: args.rig_reset.unwrap_or_default(),
        state_dir: state.0,
        spool: home.join("spool"),
        artifact_budget: Some(args.artifact_budget),
        idle_exit: args.idle_exit,
        preemptible: args.preemptible,
    };
    polysect_agent::run(config, connection, interrupt::token()).await
}
