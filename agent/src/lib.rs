//! The agent: it takes leases from a coordinator and runs their steps, in its own checkouts or on rigs.

mod checkout;
mod linux;
mod output;
mod patch;
pub mod pool;
mod process;
mod rig;
mod ssh;
mod step;
mod stop;
pub mod submodule;
mod transfer;
mod uplink;

use std::path::PathBuf;

pub use ssh::RigAddress;
pub use uplink::{Refused, run};

pub struct Config {
    pub name: String,
    pub slots: u32,
    pub labels: Vec<String>,
    pub rigs: Vec<RigAddress>,
    pub ssh_config: Option<PathBuf>,
    /// For bisects that give none of their own.
    pub rig_health: String,
    pub rig_reset: String,
    /// Holds `mirrors`, `blobs`, `artifacts` and `checkouts`. Several agents may share it, also with a coordinator.
    pub state_dir: PathBuf,
    /// This agent's own folder, for running steps and for results that the coordinator does not have yet.
    pub spool: PathBuf,
    /// The room for downloaded artifacts; None leaves eviction to a coordinator that shares the folder.
    pub artifact_budget: Option<u64>,
    /// Leave after this long without a step.
    pub idle_exit: Option<std::time::Duration>,
    /// A cluster manager may signal this process and its steps together, in any order.
    pub preemptible: bool,
}
