//! What other tools keep in the user's `.git`, such as the key of git-crypt. Only local checkouts get it.

use std::path::{Path, PathBuf};

use polysect_store::files;
use walkdir::WalkDir;

use super::repo::Repo;

/// git's own entries start with one of these, or with a capital letter.
const OF_GIT: &str = "branches commondir config description fsmonitor gc. gitdir hooks index info lfs logs modules \
    objects packed-refs polysect rebase- refs reftable remotes rr-cache sequencer shallow sharedindex worktrees";
/// Keys and scripts are small. Anything larger is a tool's store, and too slow to copy for each step.
const MOST_BYTES: u64 = 1 << 20;
const MOST_FILES: usize = 100;

pub fn list(repo: &Repo) -> Vec<PathBuf> {
    let mut entries = files::list(&repo.common_dir);
    entries.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_of_git = name.starts_with(char::is_uppercase) || OF_GIT.split(' ').any(|start| name.starts_with(start));
        !is_of_git && is_small(path)
    });
    entries
}

fn is_small(path: &Path) -> bool {
    let entries = WalkDir::new(path).follow_links(true).into_iter();
    entries.take(MOST_FILES + 1).count() <= MOST_FILES && files::size(path) <= MOST_BYTES
}
