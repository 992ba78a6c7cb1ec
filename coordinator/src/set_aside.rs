//! Moves a damaged journal out of the way, so that new bisects can start. Nothing is deleted.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use polysect_store::files;

use crate::journal::database::{Journal, JournalError};
use crate::state::{Holder, StateDir};

/// The journal's files, and the logs of its bisects, whose ids a new journal may give out again.
const MOVED: [&str; 4] = ["journal-wal", "journal-shm", "journal", "bisects"];

/// Returns the folder that now holds the journal. None if it is not damaged, and so stays.
pub fn set_aside(state: &StateDir) -> Result<Option<PathBuf>> {
    if !state.journal().exists() {
        return Ok(None);
    }
    match Journal::open(&state.journal(), true).and_then(|journal| journal.check()) {
        Ok(()) => return Ok(None),
        Err(JournalError::Damaged(_)) => {}
        Err(other) => return Err(other.into()),
    }
    for folder in files::list(&state.0.join("bisects")) {
        let id = folder.file_name().unwrap_or_default().to_string_lossy();
        ensure!(
            matches!(state.holder(&id), Holder::Nobody),
            "bisect {id} is running; stop it first"
        );
    }

    let mut folders = (1..).map(|number| state.0.join(format!("set-aside-{number}")));
    let folder = folders
        .find(|folder| !folder.exists())
        .expect("there is no last number");
    files::private_dir(&folder)?;
    for name in MOVED.into_iter().filter(|name| state.0.join(name).exists()) {
        fs::rename(state.0.join(name), folder.join(name))
            .with_context(|| format!("cannot move {name} to {}", folder.display()))?;
    }
    Ok(Some(folder))
}
