//! Freeing what has not been used for a while, and what no unfinished bisect needs. The journal always stays.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use polysect_coordinator::StateDir;
use polysect_proto::{State, Status};
use polysect_store::{blocking, files};
use polysect_text::bytes;

/// What no bisect names yet may belong to one that is just starting.
const STARTING: Duration = Duration::from_secs(600);
const LARGE: u64 = 1 << 20;

/// For how long each kind is kept after its last use.
#[derive(Clone, Copy)]
pub struct Limits {
    /// With the checkouts, clones and large carried files that go with them.
    pub mirrors: Duration,
    pub artifacts: Duration,
    /// With the kept files. None is for ever.
    pub logs: Option<Duration>,
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn age(path: &Path) -> Duration {
    path.metadata()
        .and_then(|meta| meta.modified())
        .ok()
        .and_then(|used| used.elapsed().ok())
        .unwrap_or_default()
}

pub fn checkouts(state: &StateDir, key: &str) -> Vec<PathBuf> {
    files::list(&state.0.join("checkouts"))
        .into_iter()
        .filter(|group| name(group).starts_with(key))
        .collect()
}

/// Returns the bytes freed.
pub fn sweep(state: &StateDir, limits: Limits) -> Result<u64> {
    let bisects = polysect_coordinator::saved_bisects(state)?;
    let (open, ended): (Vec<&Status>, Vec<&Status>) = bisects
        .iter()
        .partition(|status| matches!(status.state(), State::Running | State::Halted));
    let mut freed =
        polysect_agent::pool::free(&state.0, limits.mirrors, |id| open.iter().any(|status| status.id == id))?;
    let mut free = |path: &Path| {
        freed += files::size(path);
        files::remove(path)
    };
    let uses = |bisects: &[&Status], key: &str| bisects.iter().any(|status| status.spec().source().key == key);
    for folder in ["mirrors", "clones"]
        .into_iter()
        .flat_map(|folder| files::list(&state.0.join(folder)))
    {
        let key = name(&folder);
        let idle = if uses(&ended, &key) {
            limits.mirrors
        } else {
            limits.mirrors.max(STARTING)
        };
        if age(&folder) >= idle && checkouts(state, &key).is_empty() && !uses(&open, &key) {
            free(&folder)?;
        }
    }
    // A running bisect builds again what it finds missing.
    for artifact in files::list(&state.0.join("artifacts")) {
        if age(&artifact)
            >= if files::is_name(&name(&artifact)) {
                limits.artifacts
            } else {
                STARTING
            }
        {
            free(&artifact)?;
        }
    }
    // Small blobs stay: repairs are among them, and no spec names those.
    let needed: HashSet<&str> = open.iter().flat_map(|status| status.spec().blobs()).collect();
    for blob in files::list(&state.0.join("blobs"))
        .iter()
        .filter(|path| !needed.contains(&*name(path)))
    {
        if age(blob) >= limits.mirrors.max(STARTING) && files::size(blob) > LARGE {
            free(blob)?;
        }
    }
    for steps in ended.iter().map(|status| state.steps(&status.id)) {
        if steps.exists() && limits.logs.is_some_and(|limit| age(&steps) >= limit) {
            free(&steps)?;
        }
    }
    Ok(freed)
}

/// A daemon's own sweeping.
pub async fn keep_sweeping(state: StateDir, limits: Limits) {
    let shortest = limits
        .logs
        .into_iter()
        .fold(limits.mirrors.min(limits.artifacts), Duration::min);
    loop {
        tokio::time::sleep((shortest / 2).clamp(Duration::from_secs(1), Duration::from_secs(3600))).await;
        let state = state.clone();
        match blocking(move || sweep(&state, limits)).await {
            Ok(0) => {}
            Ok(freed) => tracing::info!(bytes = freed, "freed {} that had passed its time", bytes(freed)),
            Err(error) => tracing::warn!("old files were not freed: {error:#}"),
        }
    }
}
