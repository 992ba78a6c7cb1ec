//! The states of a checkout that could not be brought back, or that builds could not be given.

use std::path::PathBuf;

use polysect_store::git::{self, GitError};
use polysect_store::limits;

use super::saved;
use super::user_repository::{UserRepository, paths};

/// Each is a file or folder that git keeps while the command is unfinished.
const OPERATIONS: [(&str, &str); 7] = [
    ("MERGE_HEAD", "merge"),
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase or am"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("sequencer", "cherry-pick or revert"),
    ("BISECT_START", "bisect"),
];

/// Fails with the cause and the remedy.
pub fn check(repository: &UserRepository) -> Result<(), GitError> {
    let refuse = |why: String| Err(GitError::Refused(why));
    let root = repository.root.display();
    if let Some(command) = operation(repository) {
        return refuse(format!(
            "a git {command} is in progress in {root}; finish or abort it first"
        ));
    }
    let lock = repository.git_dir.join("index.lock");
    if lock.exists() {
        return refuse(format!(
            "git is at work in {root}; wait for it, or remove {}",
            lock.display()
        ));
    }

    // Each entry is a letter for its state, a space and the path.
    for entry in git::fields(&repository.git(["ls-files", "-v", "-z"]).bytes()?) {
        let file = String::from_utf8_lossy(&entry[2..]);
        match entry[0] {
            b'H' => {}
            b'M' => return refuse(format!("{file} has a conflict; resolve it first")),
            _ => {
                return refuse(format!(
                    "git is told to overlook {file}; undo that with `git sparse-checkout disable`, \
                     or `git update-index --no-skip-worktree --no-assume-unchanged`"
                ));
            }
        }
    }

    for folder in repository.submodules()? {
        let diff = ["diff", "--quiet", "--ignore-submodules=untracked", "HEAD", "--"];
        if !repository.git(diff).args([&folder]).succeeds()? {
            let name = folder.display();
            return refuse(format!(
                "the submodule {name} has changes; commit them, or run `git submodule update`"
            ));
        }
        check(&UserRepository::open(&repository.root.join(folder))?)?;
    }
    Ok(())
}

/// The git command that is unfinished, if any.
pub(super) fn operation(repository: &UserRepository) -> Option<&'static str> {
    let unfinished = OPERATIONS
        .iter()
        .find(|(name, _)| repository.git_dir.join(name).exists());
    unfinished.map(|(_, command)| *command)
}

/// The untracked files that are not ignored. Fails if they are too large to save.
pub fn untracked_files(repository: &UserRepository) -> Result<Vec<PathBuf>, GitError> {
    let mut untracked = paths(repository.git(["ls-files", "--others", "--exclude-standard", "-z"]))?;
    // `git clean` spares other repositories, which are listed as folders.
    untracked.retain(|path| saved::is_file(&repository.root.join(path)));
    let size = |path: &PathBuf| {
        repository
            .root
            .join(path)
            .symlink_metadata()
            .map_or(0, |file| file.len())
    };
    let total: u64 = untracked.iter().map(size).sum();
    if total > limits::UNTRACKED {
        return Err(GitError::Refused(format!(
            "the untracked files take {}, and at most {} can be kept safe; \
             list build folders and data in .git/info/exclude",
            polysect_text::bytes(total),
            polysect_text::bytes(limits::UNTRACKED)
        )));
    }
    Ok(untracked)
}
