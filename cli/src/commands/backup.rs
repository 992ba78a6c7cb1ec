//! `polysect backup` and `polysect restore`.

use std::path::PathBuf;

use anyhow::Result;
use polysect_coordinator::{StateDir, backup};
use polysect_store::files;
use polysect_text::{bytes, count};

use crate::error::usage;
use crate::settings;

#[derive(clap::Args)]
pub struct Args {
    /// The backup. It holds the tokens, so keep it private
    file: PathBuf,
    /// The state folder of a coordinator, or of local runs [default: ~/.local/state/polysect]
    #[arg(long, value_name = "DIR", env = "POLYSECT_STATE_DIR")]
    state_dir: Option<PathBuf>,
}

pub fn save(args: Args) -> Result<()> {
    let (state, file) = (
        StateDir(settings::state_dir(args.state_dir)?),
        settings::here()?.join(args.file),
    );
    if !state.journal().is_file() {
        return Err(usage(format!(
            "{} has no journal that you may read; check --state-dir",
            state.0.display()
        )));
    }
    let inside = file
        .parent()
        .and_then(|folder| folder.canonicalize().ok())
        .zip(state.0.canonicalize().ok());
    if file.exists() && !file.is_file() || inside.is_none_or(|(folder, state)| folder.starts_with(state)) {
        return Err(usage(format!(
            "{} must be a plain file in a folder that exists, outside the state folder",
            file.display()
        )));
    }
    backup::save(&state, &file)?;
    say!("Wrote {} to {}.", bytes(files::size(&file)), file.display());
    Ok(())
}

pub fn restore(args: Args) -> Result<()> {
    let state = StateDir(settings::state_dir(args.state_dir)?);
    backup::restore(&state, &args.file).map_err(|error| usage(format!("{error:#}")))?;
    say!(
        "Restored {} into {}.",
        count(polysect_coordinator::saved_bisects(&state)?.len(), "bisect"),
        state.0.display()
    );
    Ok(())
}
