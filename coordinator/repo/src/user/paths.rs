//! What git knows of a path: whether it is tracked or ignored, and which files it names.

use std::path::{Path, PathBuf};

use polysect_store::files;
use polysect_store::git::{Git, git};

use super::repo::Repo;

/// Each costs a run of git.
const MOST_UNSEEN: usize = 50;

/// Whether a path from the root is in the commit, or in the index of the work tree or of one of its submodules.
pub fn is_tracked(repo: &Repo, commit: &str, path: &Path) -> bool {
    if !files::is_plain(path) {
        return false;
    }
    if lists_anything(repo.git(["ls-tree", "--full-tree", commit, "--"]).args([path])) {
        return true;
    }
    let Some(root) = &repo.root else { return false };
    // Run in the file's own folder, git answers for the submodule that holds it.
    let in_index = |folder| lists_anything(git(folder, ["ls-files", "--"]).args(path.file_name()));
    root.join(path).parent().is_some_and(in_index)
}

fn lists_anything(command: Git) -> bool {
    let listing = command.env("GIT_LITERAL_PATHSPECS", "1").bytes();
    listing.is_ok_and(|listing| !listing.is_empty())
}

/// The path is absolute, or counts from the root. A bare repository ignores nothing.
pub fn is_ignored(repo: &Repo, path: &Path) -> bool {
    let check = repo.git(["check-ignore", "-q", "--"]).args([path]);
    repo.root.is_some() && check.succeeds().unwrap_or(false)
}

/// The tracked files and submodules that differ from HEAD.
pub fn edited(repo: &Repo) -> Vec<PathBuf> {
    let status = repo.git(["status", "--porcelain", "-z", "--no-renames", "--untracked-files=no"]);
    let listing = status.text().unwrap_or_default();
    let paths = listing.split_terminator('\0').filter_map(|entry| entry.get(3..));
    paths.map(PathBuf::from).chain(edited_unseen(repo)).collect()
}

/// `git status` does not look at files that are marked `skip-worktree` or `assume-unchanged`.
fn edited_unseen(repo: &Repo) -> Vec<PathBuf> {
    let index = repo.git(["ls-files", "-v", "--stage", "-z"]).text().unwrap_or_default();
    let marked = index.split_terminator('\0').filter(|entry| !entry.starts_with("H "));
    let present = marked
        .filter_map(|entry| entry.split_once('\t'))
        .filter(|(_, path)| repo.top().join(path).is_file());
    let differs = |(entry, path): &(&str, &str)| {
        let hash = repo.git(["hash-object", "--", path]).text();
        hash.is_ok_and(|hash| !entry.contains(&hash))
    };
    present
        .take(MOST_UNSEEN)
        .filter(differs)
        .map(|(_, path)| path.into())
        .collect()
}

/// The untracked files, ignored or not. A folder with no tracked file stands for all that is in it.
pub fn outside_git(repo: &Repo) -> Vec<PathBuf> {
    let listing = repo.git(["ls-files", "-z", "--others", "--directory"]).text();
    (listing.unwrap_or_default().split_terminator('\0').map(PathBuf::from)).collect()
}

/// The files of a commit that a pathspec names. None, if git refuses the pathspec.
pub fn matching(repo: &Repo, commit: &str, pathspec: &str) -> Vec<String> {
    let command = repo.git(["ls-tree", "-r", "-z", "--name-only", commit, "--", pathspec]);
    let listing = command.text().unwrap_or_default();
    listing.split_terminator('\0').map(str::to_owned).collect()
}
