//! Giving a borrowed checkout back. After a crash in the middle, it is safe to do it again.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use polysect_store::files;
use polysect_store::git::GitError;

use super::borrowed::Borrowed;
use super::refusals;
use super::saved::{self, Saved};
use super::user_repository::UserRepository;
use crate::checkout::dates::{Snapshot, touch};

/// A git command of a killed run may still be finishing.
const WAIT_FOR_GIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    /// The run that borrowed it gives it back.
    RunRests,
    /// The user may have worked in it since.
    RunDied,
}

/// A folder with something that did not go back into the checkout.
pub enum Kept {
    /// Changes that a step or a person made while it was borrowed.
    Changes(PathBuf),
    /// The user has gone on working in it, so it was left as it is. This holds the work from before.
    Work(PathBuf),
}

/// Returns None if the checkout is not borrowed, or a step is running in it.
pub fn give_back(repository: &UserRepository, occasion: Occasion) -> io::Result<Option<Vec<Kept>>> {
    if !repository.is_borrowed() {
        return Ok(None);
    }
    let lock = repository.step_lock()?;
    if lock.try_lock().is_err() {
        return Ok(None);
    }
    let given = give_back_all(repository, occasion);
    lock.unlock()?;
    given.map(Some).map_err(|error| match error {
        GitError::Broken(error) => error,
        GitError::Refused(why) => io::Error::other(why),
    })
}

fn give_back_all(repository: &UserRepository, occasion: Occasion) -> Result<Vec<Kept>, GitError> {
    let all = with_submodules(repository.clone())?;
    let mut is_in_use = false;
    for borrowed in &all {
        wait_for_git(&borrowed.repository);
        is_in_use |= is_in_use_again(borrowed, occasion)?;
    }

    let mut kept = Vec::new();
    // The outermost comes last, since its record leads to the others.
    for mut borrowed in all.into_iter().rev() {
        let repository = borrowed.repository.clone();
        if is_in_use {
            let folder = repository.ours().join(format!("work-{}", borrowed.record.seconds));
            fs::rename(repository.saved(), &folder)?;
            kept.push(Kept::Work(folder));
        } else {
            restore(&mut borrowed)?;
            fs::remove_file(repository.record())?;
            files::remove(&repository.saved())?;
        }
        repository.git(["update-ref", "-d", &repository.staged_ref()]).bytes()?;
        let changes = borrowed.record.changes(&repository);
        kept.extend(changes.exists().then_some(Kept::Changes(changes)));
    }
    Ok(kept)
}

/// The checkout first, and then those of its submodules that are borrowed.
fn with_submodules(repository: UserRepository) -> Result<Vec<Borrowed>, GitError> {
    let borrowed = Borrowed::take(repository)?;
    let mut inner = Vec::new();
    for folder in borrowed
        .record
        .submodules()
        .map(|folder| borrowed.repository.root.join(folder))
    {
        let submodule = folder
            .join(".git")
            .exists()
            .then(|| UserRepository::open(&folder))
            .transpose()?;
        if let Some(submodule) = submodule.filter(UserRepository::is_borrowed) {
            inner.extend(with_submodules(submodule)?);
        }
    }
    inner.insert(0, borrowed);
    Ok(inner)
}

fn wait_for_git(repository: &UserRepository) {
    let deadline = Instant::now() + WAIT_FOR_GIT;
    while repository.git_dir.join("index.lock").exists() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Whether the old files would undo work that the user has done since. Merely going back to the branch is none.
fn is_in_use_again(Borrowed { repository, record }: &Borrowed, occasion: Occasion) -> Result<bool, GitError> {
    let has_moved = |branch: &String| {
        let tip = repository.git(["rev-parse", "--verify", branch]).text();
        !tip.is_ok_and(|tip| tip == record.head)
    };
    if record.branch.as_ref().is_some_and(has_moved) {
        return Ok(true);
    }
    if occasion == Occasion::RunRests {
        return Ok(false);
    }
    let branch = repository.branch();
    // With two trees expected, HEAD may not have been detached yet.
    let is_back_at_work = branch.is_some()
        && record.expected.len() == 1
        && (branch != record.branch || !repository.edited_files()?.is_empty());
    Ok(is_back_at_work || refusals::operation(repository).is_some())
}

fn restore(borrowed: &mut Borrowed) -> Result<(), GitError> {
    let repository = borrowed.repository.clone();
    let dates: Vec<Snapshot> = borrowed
        .record
        .edited()
        .filter_map(|path| Snapshot::take(repository.root.join(path)))
        .collect();
    if refusals::operation(&repository).is_some() {
        // A step has left it unfinished. Only one of these will succeed.
        for command in ["merge", "cherry-pick", "rebase", "am"] {
            repository.git([command, "--quit"]).succeeds()?;
        }
    }
    borrowed.reset(&borrowed.record.head.clone())?;

    let (tracked, untracked) = (repository.saved_tracked(), repository.saved_untracked());
    for deleted in borrowed.record.edited().filter(|path| !tracked.has(path)) {
        if saved::is_file_below(&repository.root, deleted) {
            fs::remove_file(repository.root.join(deleted))?;
        }
    }
    for path in tracked.paths()?.iter().filter(|path| !tracked.is_unchanged(path)) {
        put_back(borrowed, &tracked, path)?;
        // What was built from another version of it must be built again.
        touch(&repository.root.join(path))?;
    }
    dates.into_iter().try_for_each(Snapshot::restore_date)?;
    for path in untracked.paths()?.iter().filter(|path| !untracked.is_unchanged(path)) {
        borrowed.keep_if_changed(&untracked, path)?;
        put_back(borrowed, &untracked, path)?;
    }

    let index = repository.ours().join("index");
    files::copy(&repository.saved().join("index"), &index)?;
    fs::rename(index, repository.git_dir.join("index"))?;
    repository.git(["update-index", "-q", "--refresh"]).succeeds()?;
    if let Some(branch) = &borrowed.record.branch {
        repository
            .git(["symbolic-ref", "-m", "polysect", "HEAD", branch])
            .bytes()?;
    }
    Ok(())
}

/// A build may have left a folder where the file was, or a file where its folder was.
fn put_back(borrowed: &Borrowed, saved: &Saved, path: &Path) -> io::Result<()> {
    let is_other_kind = |obstacle: &&Path| *obstacle != path || files::is_real_folder(&saved.root.join(path));
    if let Some(obstacle) = saved.obstacle(path).filter(is_other_kind) {
        for file in saved::list(&saved.root, obstacle)? {
            borrowed.keep(&file)?;
        }
        files::remove(&saved.root.join(obstacle))?;
    }
    saved.restore(path)
}
