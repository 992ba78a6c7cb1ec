//! The lasting checkouts: one is taken for each step, and locked while it runs.
//!
//! They lie in `checkouts/GROUP/NUMBER`. A group is a repository with one way of building it, since another
//! build's leftovers would only be in the way.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use polysect_proto::{Lease, Work};
use polysect_store::{archive, files};
use polysect_text::key;
use serde::{Deserialize, Serialize};

/// What a checkout holds, as stored beside it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Contents {
    /// False while it is being changed, so that a crash leads to a fresh one.
    pub whole: bool,
    pub set_up: bool,
    /// What was last built to the end here; see [`identity`].
    pub built: String,
    /// That was a build ahead of its test, which need not build again.
    pub prebuilt: bool,
    pub leftovers: u64,
    pub position: u32,
    /// Files that patches and artifacts put there, and the submodules; all relative to the tree.
    pub laid: Vec<OsString>,
    pub submodules: Vec<OsString>,
    /// The archive of carried files, and each one's path and stamp.
    pub carried: (String, Vec<(OsString, String)>),
    /// The bisect and the lease for whose question it is left as it was.
    pub held: Option<(String, u64)>,
}

pub(crate) struct Slot {
    pub folder: PathBuf,
    /// Holds the checkout, and whatever was carried from above it.
    pub tree: PathBuf,
    pub root: PathBuf,
    pub contents: Contents,
    lock: File,
}

/// Equal for leases that build the very same thing.
pub(crate) fn identity(lease: &Lease) -> String {
    let overlays = lease.overlays.iter().map(|overlay| &overlay.content);
    let steps = lease
        .steps
        .iter()
        .flat_map(|steps| [&steps.carried, &steps.environment]);
    key([&lease.bisect, &lease.commit, &lease.artifact]
        .into_iter()
        .chain(steps)
        .chain(overlays))
}

fn read(folder: &Path) -> Contents {
    fs::read(folder.join("contents.json"))
        .ok()
        .and_then(|text| serde_json::from_slice(&text).ok())
        .unwrap_or_default()
}

/// Takes the free checkout that is nearest to the lease's commit, or a new one.
pub(crate) fn take(state_dir: &Path, lease: &Lease) -> io::Result<Slot> {
    static CHOOSING: Mutex<()> = Mutex::new(());
    let (source, steps) = (
        lease.source.clone().unwrap_or_default(),
        lease.steps.clone().unwrap_or_default(),
    );
    let root = archive::root_in_tree(&source.name, steps.depth);
    // With no build of its own, the test does the building. Unpacked artifacts are kept apart from builds.
    let tests_only = lease.work() == Work::Test;
    let builder = if steps.build.is_empty() || tests_only {
        &steps.test
    } else {
        &steps.build
    };
    let way = key([
        steps.setup.as_str(),
        builder,
        &*root.to_string_lossy(),
        if tests_only { "test" } else { "" },
    ]);
    let group = state_dir
        .join("checkouts")
        .join(format!("{}-{}", source.key, &way[..8]));
    files::private_dir(&group)?;

    let _turn = CHOOSING.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let (mut known, identity) = (files::list(&group), identity(lease));
    known.sort_by_cached_key(|folder| {
        let contents = read(folder);
        let ready = contents.built == identity && (!lease.clean || contents.leftovers == 0);
        (!ready, !contents.whole, contents.position.abs_diff(lease.position))
    });
    let new = (1..)
        .map(|number: u32| group.join(number.to_string()))
        .filter(|folder| !folder.exists());
    for folder in known.into_iter().chain(new) {
        fs::create_dir_all(&folder)?;
        let Some(lock) = files::try_lock(&folder.join("lock"))? else {
            continue;
        };
        let tree = fs::canonicalize(&folder)?.join("tree");
        let mut slot = Slot {
            contents: read(&folder),
            root: tree.join(&root),
            tree,
            folder,
            lock,
        };
        match slot.contents.held.take() {
            Some((bisect, _))
                if slot.contents.prebuilt && (bisect != lease.bisect || slot.contents.built == identity) =>
            {
                return Ok(slot);
            }
            Some((bisect, held)) if bisect != lease.bisect || lease.held.contains(&held) => {}
            _ => return Ok(slot),
        }
    }
    unreachable!("there is no last number")
}

impl Slot {
    pub fn save(&self) -> io::Result<()> {
        files::replace(&self.folder.join("contents.json"), &serde_json::to_vec(&self.contents)?)
    }
}

impl Drop for Slot {
    /// Closing the file is not enough: a child that is just being forked shares the lock.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

/// Removes the checkouts that no step has used for `idle`, except those held for a bisect that `is_open`.
/// Returns the bytes freed.
pub fn free(state_dir: &Path, idle: Duration, is_open: impl Fn(&str) -> bool) -> io::Result<u64> {
    let mut freed = 0;
    for group in files::list(&state_dir.join("checkouts")) {
        for folder in files::list(&group) {
            let used = fs::metadata(folder.join("contents.json")).and_then(|meta| meta.modified());
            let recent = used.is_ok_and(|used| used.elapsed().unwrap_or_default() < idle);
            let Some(_lock) = files::try_lock(&folder.join("lock"))? else {
                continue;
            };
            if !recent && !read(&folder).held.is_some_and(|(bisect, _)| is_open(&bisect)) {
                freed += files::size(&folder);
                files::remove(&folder)?;
            }
        }
        // This fails, as it should, while the group has checkouts.
        let _ = fs::remove_dir(group);
    }
    Ok(freed)
}
