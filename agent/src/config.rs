//! An agent's settings.

use std::path::PathBuf;
use std::time::Duration;

use crate::rig::RigAddress;

pub struct Config {
    pub name: String,
    pub slots: u32,
    pub labels: Vec<String>,
    pub rigs: Vec<RigAddress>,
    pub ssh_config: Option<PathBuf>,
    /// The health check for bisects that give none.
    pub rig_health: String,
    /// The reset command for bisects that give none.
    pub rig_reset: String,
    /// Holds `mirrors`, `blobs`, `artifacts` and `checkouts`. Several agents and a coordinator may share it.
    pub state_dir: PathBuf,
    /// This agent's own folder, for running steps and for reports that the coordinator does not have yet.
    pub spool: PathBuf,
    /// How many bytes of downloaded artifacts to keep. None leaves eviction to a coordinator that shares the folder.
    pub artifact_budget: Option<u64>,
    /// Exit after this long without a step.
    pub idle_exit: Option<Duration>,
    /// Whether a cluster manager may signal this process and its steps together, in any order.
    pub preemptible: bool,
}
