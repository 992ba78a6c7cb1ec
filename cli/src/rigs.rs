//! Checks the rigs that `--ssh` names.

use std::path::Path;

use anyhow::Result;
use polysect_agent::RigAddress;
use polysect_client::error::usage;

use crate::user_file;

pub fn read(named: &[String], ssh_config: Option<&Path>) -> Result<Vec<RigAddress>> {
    let parse = |text: &String| text.parse().map_err(|why| usage(format!("--ssh: {why}")));
    let rigs: Vec<RigAddress> = named.iter().map(parse).collect::<Result<_>>()?;
    for RigAddress { host, .. } in &rigs {
        if rigs.iter().filter(|rig| rig.host == *host).count() > 1 {
            return Err(usage(format!(
                "--ssh names {host} twice; a rig runs one test at a time"
            )));
        }
    }
    if let Some(path) = ssh_config {
        user_file::read("--ssh-config", path)?;
    }
    for program in ["ssh", "rsync"] {
        if !rigs.is_empty() && !is_installed(program) {
            return Err(usage(format!("--ssh needs {program}, which is not installed here")));
        }
    }
    Ok(rigs)
}

fn is_installed(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
}
