//! Backups of a state folder that is in use, as zstd tars.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use polysect_store::{archive, files};
use walkdir::{DirEntry, WalkDir};

use crate::journal::database::Journal;
use crate::state::StateDir;

/// Checkouts and artifacts can be made again.
const KEPT: [&str; 7] = [
    "tls.pem",
    "admin.token",
    "agent.token",
    "bisects",
    "blobs",
    "mirrors",
    "evaluations",
];

/// False for what belongs to a running process: its lock, its spool and its temporary files.
fn is_lasting(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let is_of_a_run = entry.depth() == 2 && matches!(&*name, "spool" | "lock");
    let is_temporary = name.starts_with(".tmp") || name.starts_with("tmp_");
    // Deeper down, the names are the user's.
    entry.depth() > 3 || !(is_of_a_run || is_temporary)
}

/// Links each file, so that none can go while it is packed.
fn snapshot(state: &Path, name: &str, to: &Path) -> io::Result<()> {
    let link = |entry: DirEntry| {
        let original = entry.path();
        let copy = to.join(original.strip_prefix(state).expect("the walk stays below its root"));
        if original.is_dir() {
            files::private_dir(&copy)
        } else {
            fs::hard_link(original, &copy).or_else(|_| fs::copy(original, &copy).map(drop))
        }
    };
    for entry in WalkDir::new(state.join(name)).into_iter().filter_entry(is_lasting) {
        match entry.map_err(io::Error::from).and_then(link) {
            // A file that has just gone was not needed.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            linked => linked?,
        }
    }
    Ok(())
}

/// The file appears whole or not at all, with mode 0600.
pub fn save(state: &StateDir, file: &Path) -> Result<()> {
    let folder = file.parent().unwrap_or(Path::new("."));
    let fresh =
        tempfile::NamedTempFile::new_in(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
    let stage = tempfile::tempdir_in(&state.0)?;
    // The journal goes first: whatever it names was stored before it was named.
    Journal::copy(&state.journal(), &StateDir(stage.path().to_owned()).journal())?;
    KEPT.iter()
        .try_for_each(|name| snapshot(&state.0, name, stage.path()))?;
    let named = |path: PathBuf| (path.clone(), PathBuf::from(path.file_name().unwrap_or_default()));
    let fresh = archive::write(
        fresh,
        &files::list(stage.path()).into_iter().map(named).collect::<Vec<_>>(),
    )?;
    fresh.as_file().sync_all()?;
    fresh.persist(file)?;
    Ok(())
}

/// The state folder must be new or empty, and stays so if the backup cannot be used.
pub fn restore(state: &StateDir, file: &Path) -> Result<()> {
    let in_use = files::list(&state.0).iter().any(|path| !path.ends_with("lost+found"));
    ensure!(
        !in_use,
        "{} is not empty; move it aside, or give another --state-dir",
        state.0.display()
    );
    files::private_dir(&state.0)?;
    let stage = tempfile::tempdir_in(&state.0)?;
    archive::unpack(file, stage.path()).with_context(|| format!("{} is not a whole backup", file.display()))?;
    let journal = StateDir(stage.path().to_owned()).journal();
    ensure!(
        journal.is_file(),
        "{} is no backup of polysect: it holds no journal",
        file.display()
    );
    drop(Journal::open(&journal, false)?);
    for path in files::list(stage.path()) {
        fs::rename(&path, state.0.join(path.file_name().unwrap_or_default()))?;
    }
    Ok(())
}
