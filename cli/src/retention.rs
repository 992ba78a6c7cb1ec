//! Frees old files in a state folder, unless an unfinished bisect needs them. The journal always stays.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use polysect_client::facts;
use polysect_coordinator::StateDir;
use polysect_store::{blocking, files};
use polysect_text::bytes;

/// The room for artifacts, unless the user gives another.
pub const ARTIFACT_BUDGET: &str = "20G";

/// A new file that no bisect names may belong to one that is just starting, so it is kept for at least this long.
const GRACE: Duration = Duration::from_secs(600);
const LARGE_BLOB_BYTES: u64 = 1 << 20;

/// For how long each kind is kept after its last use.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Also for checkouts, clones and large carried files.
    pub mirrors: Duration,
    pub artifacts: Duration,
    /// Also for kept files. None is for ever.
    pub logs: Option<Duration>,
}

/// Returns the bytes freed.
pub fn sweep(state: &StateDir, limits: Limits) -> Result<u64> {
    let mut bisects = Bisects::default();
    for status in polysect_coordinator::saved_bisects(state)? {
        let group = if facts::is_unfinished(&status) {
            bisects.needed_blobs.extend(status.spec().blobs().map(str::to_owned));
            &mut bisects.unfinished
        } else {
            &mut bisects.finished
        };
        group.source_keys.insert(status.spec().source().key.clone());
        group.ids.insert(status.id);
    }

    // Checkouts go first, since a mirror stays while it has any.
    let mut freed = polysect_agent::pool::free(&state.0, limits.mirrors, |id| bisects.unfinished.ids.contains(id))?;
    // These are lazy, so that each file's age is checked just before it is removed.
    let expired = old_mirrors(state, &bisects, limits.mirrors)
        .chain(old_artifacts(state, limits.artifacts))
        .chain(old_blobs(state, &bisects, limits.mirrors))
        .chain(old_logs(state, &bisects, limits.logs));
    for path in expired {
        freed += files::size(&path);
        files::remove(&path)?;
    }
    Ok(freed)
}

/// Sweeps again and again, for a daemon.
pub async fn keep_sweeping(state: StateDir, limits: Limits) {
    let shortest = limits
        .mirrors
        .min(limits.artifacts)
        .min(limits.logs.unwrap_or(Duration::MAX));
    let pause = (shortest / 2).clamp(Duration::from_secs(1), Duration::from_secs(3600));
    loop {
        tokio::time::sleep(pause).await;
        let state = state.clone();
        match blocking(move || sweep(&state, limits)).await {
            Ok(0) => {}
            Ok(freed) => tracing::info!(bytes = freed, "freed {} that had passed its time", bytes(freed)),
            Err(error) => tracing::warn!("old files were not freed: {error:#}"),
        }
    }
}

/// The bytes that all artifacts take, with one repository's checkouts, clone and mirror.
pub fn disk_use(state: &StateDir, source_key: &str) -> u64 {
    let mut folders = checkouts(state, source_key);
    folders.extend([
        state.0.join("artifacts"),
        state.0.join("clones").join(source_key),
        state.mirrors().join(source_key),
    ]);
    folders.iter().map(|folder| files::size(folder)).sum()
}

/// What the bisects in a state folder refer to.
#[derive(Default)]
struct Bisects {
    unfinished: Group,
    finished: Group,
    needed_blobs: HashSet<String>,
}

#[derive(Default)]
struct Group {
    ids: HashSet<String>,
    source_keys: HashSet<String>,
}

fn old_mirrors(state: &StateDir, bisects: &Bisects, limit: Duration) -> impl Iterator<Item = PathBuf> {
    let folders = [files::list(&state.mirrors()), files::list(&state.0.join("clones"))].concat();
    folders.into_iter().filter(move |folder| {
        let key = name(folder);
        let was_used = bisects.finished.source_keys.contains(&key);
        let limit = if was_used { limit } else { limit.max(GRACE) };
        age(folder) >= limit && checkouts(state, &key).is_empty() && !bisects.unfinished.source_keys.contains(&key)
    })
}

/// Even a running bisect's may go: it builds again what it finds missing.
fn old_artifacts(state: &StateDir, limit: Duration) -> impl Iterator<Item = PathBuf> {
    let artifacts = files::list(&state.0.join("artifacts"));
    artifacts.into_iter().filter(move |artifact| {
        let is_complete = files::is_name(&name(artifact));
        age(artifact) >= if is_complete { limit } else { GRACE }
    })
}

/// Small blobs always stay, because repairs are among them and no spec names those.
fn old_blobs(state: &StateDir, bisects: &Bisects, limit: Duration) -> impl Iterator<Item = PathBuf> {
    let blobs = files::list(&state.0.join("blobs")).into_iter();
    let unneeded = blobs.filter(|blob| !bisects.needed_blobs.contains(&name(blob)));
    unneeded.filter(move |blob| age(blob) >= limit.max(GRACE) && files::size(blob) > LARGE_BLOB_BYTES)
}

fn old_logs(state: &StateDir, bisects: &Bisects, limit: Option<Duration>) -> impl Iterator<Item = PathBuf> {
    let folders = bisects.finished.ids.iter().map(|id| state.steps(id));
    folders.filter(move |folder| folder.exists() && limit.is_some_and(|limit| age(folder) >= limit))
}

fn checkouts(state: &StateDir, source_key: &str) -> Vec<PathBuf> {
    let mut groups = files::list(&state.0.join("checkouts"));
    groups.retain(|group| name(group).starts_with(source_key));
    groups
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The time since its last use. Zero if that is not known.
fn age(path: &Path) -> Duration {
    let used = path.metadata().and_then(|meta| meta.modified());
    used.ok().and_then(|used| used.elapsed().ok()).unwrap_or_default()
}
