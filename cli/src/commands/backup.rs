//! `polysect backup` and `polysect restore`: a state folder as one file.

use std::path::{Path, PathBuf};

use anyhow::Result;
use polysect_client::error::usage;
use polysect_coordinator::backup;
use polysect_store::files;
use polysect_text::{bytes, count};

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
    let state = settings::state_dir(args.state_dir)?;
    let file = settings::here()?.join(args.file);
    if !state.journal().is_file() {
        let folder = state.0.display();
        return Err(usage(format!(
            "{folder} has no journal that you may read; check --state-dir"
        )));
    }
    if !can_hold_backup(&file, &state.0) {
        return Err(usage(format!(
            "{} must be a plain file in a folder that exists, outside the state folder",
            file.display()
        )));
    }
    backup::save(&state, &file)?;
    say!("Wrote {} to {}.", bytes(files::size(&file)), file.display());
    Ok(())
}

fn can_hold_backup(file: &Path, state_dir: &Path) -> bool {
    let (Some(Ok(folder)), Ok(state_dir)) = (file.parent().map(Path::canonicalize), state_dir.canonicalize()) else {
        return false;
    };
    (file.is_file() || !file.exists()) && !folder.starts_with(state_dir)
}

pub fn restore(args: Args) -> Result<()> {
    let state = settings::state_dir(args.state_dir)?;
    backup::restore(&state, &args.file).map_err(|error| usage(format!("{error:#}")))?;
    let bisects = polysect_coordinator::saved_bisects(&state)?.len();
    say!("Restored {} into {}.", count(bisects, "bisect"), state.0.display());
    Ok(())
}
