//! `polysect gc`. The journal, logs and kept files stay.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use polysect_common::{bytes, files};
use polysect_coordinator::StateDir;
use polysect_proto::{State, Status};

use crate::options::{self, Place};
use crate::session::Session;
use crate::settings;

/// What no bisect names yet may belong to one that is just starting.
const STARTING: Duration = Duration::from_secs(600);
const LARGE: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Keep what has been used within this time
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = options::time)]
    older_than: Duration,
    #[command(flatten)]
    place: Place,
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn age(path: &Path) -> Duration {
    path.metadata().and_then(|meta| meta.modified()).ok().and_then(|used| used.elapsed().ok()).unwrap_or_default()
}

fn checkouts(state: &StateDir, key: &str) -> Vec<std::path::PathBuf> {
    files::list(&state.0.join("checkouts")).into_iter().filter(|group| name(group).starts_with(key)).collect()
}

/// Says what a finished bisect leaves behind, if that is much.
pub fn announce(session: &Session, status: &Status) {
    let (state, key) = (&session.state, &status.spec().source().key);
    let others = [state.0.join("artifacts"), state.0.join("clones").join(key), state.mirrors().join(key)];
    let size: u64 = checkouts(state, key).iter().chain(&others).map(|folder| files::size(folder)).sum();
    if size >= 10 * LARGE {
        say!(
            "\nCheckouts and builds take {} in {}. They speed up the next bisect; `polysect gc` frees them.",
            bytes(size),
            state.0.display()
        );
    }
}

pub fn run(args: Args) -> Result<()> {
    let place = settings::place(&args.place)?;
    if args.place.coordinator.is_some() {
        return Err(crate::error::usage(
            "gc works on this machine's state; run it on the coordinator or the agent, with their --state-dir",
        ));
    }
    let state = StateDir(settings::state_dir(place.state_dir)?);
    let bisects = polysect_coordinator::saved_bisects(&state)?;
    let open: Vec<&Status> =
        bisects.iter().filter(|status| matches!(status.state(), State::Running | State::Halted)).collect();
    let mut freed =
        polysect_agent::pool::free(&state.0, args.older_than, |id| open.iter().any(|status| status.id == id))?;
    let mut free = |path: &Path| {
        freed += files::size(path);
        files::remove(path)
    };
    let uses = |status: &Status, key: &str| status.spec().source().key == key;
    for folder in ["mirrors", "clones"].into_iter().flat_map(|folder| files::list(&state.0.join(folder))) {
        let key = name(&folder);
        let idle = if bisects.iter().any(|status| uses(status, &key)) {
            args.older_than
        } else {
            args.older_than.max(STARTING)
        };
        if age(&folder) >= idle && checkouts(&state, &key).is_empty() && !open.iter().any(|status| uses(status, &key)) {
            free(&folder)?;
        }
    }
    // A running bisect builds again what it finds missing.
    for artifact in files::list(&state.0.join("artifacts"))
        .iter()
        .filter(|path| age(path) >= if files::is_name(&name(path)) { args.older_than } else { STARTING })
    {
        free(artifact)?;
    }
    // Small blobs stay: repairs are among them, and no spec names those.
    let needed: HashSet<&str> = open.iter().flat_map(|status| status.spec().blobs()).collect();
    for blob in files::list(&state.0.join("blobs")).iter().filter(|path| !needed.contains(&*name(path))) {
        if age(blob) >= args.older_than.max(STARTING) && files::size(blob) > LARGE {
            free(blob)?;
        }
    }
    if place.json {
        out!("{}", serde_json::json!({"freed": freed}))
    } else {
        out!("Freed {} in {}.", bytes(freed), state.0.display())
    }
    Ok(())
}
