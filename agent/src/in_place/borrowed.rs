//! Borrowing the user's checkout, moving it from commit to commit, and giving it back.
//!
//! All that is needed to give it back is on disk before the first change, so another process can do it after a crash.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use polysect_store::files;
use polysect_store::git::{self, GitError};
use serde::{Deserialize, Serialize};

use super::refusals;
use super::saved::{self, Saved};
use super::user_repository::{GITLINK, UserRepository, path, paths};
use crate::checkout::dates::{Snapshot, touch};

/// A git command of a killed run may still be finishing.
const WAIT_FOR_GIT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
struct Record {
    /// Such as `refs/heads/main`. None for a detached HEAD.
    branch: Option<String>,
    head: String,
    /// The tracked files that differed from `head`. Those that have no copy were deleted.
    edited: Vec<OsString>,
    submodules: Vec<OsString>,
    /// The tree that we last left in the checkout.
    expected: String,
    /// Names the folder for whatever changes meanwhile.
    seconds: u64,
}

pub(crate) struct Borrowed {
    pub repository: UserRepository,
    record: Record,
}

/// A folder with something that did not go back into the checkout.
pub enum Kept {
    /// Changes that a step or a person made while it was borrowed.
    Changes(PathBuf),
    /// The user has gone on working in it, so it was left as it is. This holds the work from before.
    Work(PathBuf),
}

/// Does nothing if the checkout is not borrowed. Returns None if a step is running in it.
pub fn give_back(repository: &UserRepository) -> Result<Option<Vec<Kept>>, GitError> {
    let mut kept = Vec::new();
    if repository.is_borrowed() {
        let lock = repository.step_lock()?;
        if lock.try_lock().is_err() {
            return Ok(None);
        }
        let given = Borrowed::load(repository.clone()).and_then(|borrowed| borrowed.give_back(&mut kept));
        lock.unlock()?;
        given?;
    }
    Ok(Some(kept))
}

impl Borrowed {
    /// Borrows the checkout, unless it is borrowed already.
    pub fn take(repository: UserRepository) -> Result<Self, GitError> {
        if repository.is_borrowed() {
            return Self::load(repository);
        }
        refusals::check(&repository)?;
        files::remove(&repository.saved())?;
        fs::create_dir_all(repository.saved())?;
        let head = repository.head()?;
        let as_texts = |paths: Vec<PathBuf>| paths.into_iter().map(PathBuf::into_os_string).collect();
        let record = Record {
            branch: repository.git(["symbolic-ref", "--quiet", "HEAD"]).text().ok(),
            expected: String::new(),
            head,
            edited: as_texts(repository.edited_files()?),
            submodules: as_texts(repository.submodules()?),
            seconds: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
        };
        let borrowed = Self { repository, record };
        borrowed.save_work()?;
        Ok(borrowed)
    }

    fn load(repository: UserRepository) -> Result<Self, GitError> {
        let record = serde_json::from_slice(&fs::read(repository.record())?).map_err(io::Error::other)?;
        Ok(Self { repository, record })
    }

    fn save_work(&self) -> Result<(), GitError> {
        let repository = &self.repository;
        for path in self
            .edited_files()
            .filter(|path| saved::is_file(&repository.root.join(path)))
        {
            self.edited().add(path)?;
        }
        // A step may run `git clean`.
        for path in refusals::untracked_files(repository)? {
            self.untracked().add(&path)?;
        }
        files::copy(&self.index(), &repository.saved().join("index"))?;
        // Only the saved index names what is staged, so `git gc` could remove that.
        let staged = repository.git(["write-tree"]).text()?;
        repository.git(["update-ref", &self.staged_ref(), &staged]).bytes()?;
        self.write_record()?;
        nix::unistd::syncfs(File::open(repository.saved())?).map_err(io::Error::from)?;
        Ok(())
    }

    fn write_record(&self) -> io::Result<()> {
        files::replace(&self.repository.record(), &serde_json::to_vec(&self.record)?)
    }

    pub fn edited_files(&self) -> impl Iterator<Item = &Path> {
        self.record.edited.iter().map(Path::new)
    }

    pub fn has_saved_untracked(&self, path: &Path) -> bool {
        self.untracked().has(path)
    }

    /// Moves the checkout and its submodules to the commit. Untracked files stay, or are saved if they are in the way.
    pub fn check_out(&mut self, commit: &str) -> Result<(), GitError> {
        self.reset(commit)?;
        for path in self.untracked().paths()? {
            let is_free = |part: &Path| !saved::is_file(&self.repository.root.join(part));
            if !self.repository.root.join(&path).exists() && path.ancestors().all(is_free) {
                self.untracked().restore(&path)?;
            }
        }
        for folder in self.record.submodules.iter().map(Path::new) {
            let mut in_index = OsString::from(":0:");
            in_index.push(folder);
            if let Ok(link) = self.repository.git(["rev-parse", "--verify"]).args([in_index]).text() {
                Self::take(UserRepository::open(&self.repository.root.join(folder))?)?.check_out(&link)?;
            }
        }
        Ok(())
    }

    fn reset(&mut self, commit: &str) -> Result<(), GitError> {
        // Otherwise git would write again every file whose date has changed.
        self.repository.git(["update-index", "-q", "--refresh"]).succeeds()?;
        self.keep_changes()?;
        self.make_room(&self.added_by(commit)?)?;
        self.record.expected = commit.to_owned();
        self.write_record()?;
        self.repository.git(["read-tree", "--reset", "-u", commit]).bytes()?;
        self.repository
            .git(["update-ref", "--no-deref", "-m", "polysect", "HEAD", commit])
            .bytes()?;
        Ok(())
    }

    /// The files that the commit has and the index lacks.
    fn added_by(&self, commit: &str) -> Result<Vec<PathBuf>, GitError> {
        let flags = ["--cached", "--raw", "-z", "--no-renames", "--diff-filter=DT"];
        let listing = self.repository.git(["diff-index"]).args(flags).args([commit]).bytes()?;
        // Each entry is `:MODE …`, and then the path.
        let fields: Vec<&[u8]> = git::fields(&listing).collect();
        let entries = fields
            .chunks_exact(2)
            .filter(|entry| !entry[0][1..].starts_with(GITLINK));
        Ok(entries.map(|entry| path(entry[1])).collect())
    }

    /// Saves the untracked files that writing to these paths would destroy.
    pub fn make_room(&self, wanted: &[PathBuf]) -> Result<(), GitError> {
        let root = &self.repository.root;
        let mut in_the_way = Vec::new();
        for path in wanted {
            let mut submodules = self.record.submodules.iter().map(Path::new);
            if let Some(folder) = submodules.find(|folder| path.starts_with(folder) || folder.starts_with(path)) {
                let (path, folder) = (path.display(), folder.display());
                return Err(GitError::Refused(format!(
                    "{path} would overwrite your submodule {folder}"
                )));
            }
            let file_above = path.ancestors().skip(1).find(|above| saved::is_file(&root.join(above)));
            in_the_way.extend(file_above.or(root.join(path).symlink_metadata().ok().map(|_| &**path)));
        }
        for some in in_the_way.chunks(100) {
            for path in paths(self.repository.git(["ls-files", "--others", "-z", "--"]).args(some))? {
                self.keep_if_changed(&path)?;
                self.untracked().add(&path)?;
            }
        }
        Ok(())
    }

    /// Records the files that we have written, so that the next reset undoes them and does not take them for a person's.
    pub fn own(&mut self, written: &[PathBuf]) -> Result<(), GitError> {
        for some in written.chunks(100) {
            let add = self
                .repository
                .git(["update-index", "--add", "--remove", "--replace", "--"]);
            add.args(some).bytes()?;
        }
        self.record.expected = self.repository.git(["write-tree"]).text()?;
        Ok(self.write_record()?)
    }

    /// Whatever has changed the tracked files since we left them may have been a person.
    fn keep_changes(&self) -> Result<(), GitError> {
        if self.record.expected.is_empty() {
            return Ok(());
        }
        let patch = self.repository.changes_since(&self.record.expected)?;
        if !patch.is_empty() {
            let name = format!("{}.patch", polysect_text::key([&patch]));
            fs::write(saved::with_folders(self.changes().join(name))?, patch)?;
        }
        Ok(())
    }

    fn keep_if_changed(&self, path: &Path) -> io::Result<()> {
        let file = self.repository.root.join(path);
        if self.untracked().has(path) && saved::is_file(&file) && !self.untracked().is_unchanged(path) {
            files::copy(&file, &saved::with_folders(self.changes().join("files").join(path))?)?;
        }
        Ok(())
    }

    fn give_back(mut self, kept: &mut Vec<Kept>) -> Result<(), GitError> {
        let repository = self.repository.clone();
        let deadline = Instant::now() + WAIT_FOR_GIT;
        while repository.git_dir.join("index.lock").exists() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(50));
        }
        for folder in &self.record.submodules {
            let submodule = UserRepository::open(&repository.root.join(folder)).ok();
            if let Some(submodule) = submodule.filter(|own| own.git_dir != repository.git_dir && own.is_borrowed()) {
                Self::load(submodule)?.give_back(kept)?;
            }
        }
        if self.is_in_use_again() {
            let folder = repository.ours().join(format!("work-{}", self.record.seconds));
            fs::rename(repository.saved(), &folder)?;
            kept.push(Kept::Work(folder));
        } else {
            self.restore()?;
            fs::remove_file(repository.record())?;
            files::remove(&repository.saved())?;
            repository.git(["update-ref", "-d", &self.staged_ref()]).bytes()?;
        }
        kept.extend(self.changes().exists().then(|| Kept::Changes(self.changes())));
        Ok(())
    }

    /// After a crash, the user may have returned to the branch and worked on. The old files would then undo that.
    fn is_in_use_again(&self) -> bool {
        let has_moved = |branch: &String| {
            let tip = self.repository.git(["rev-parse", "--verify", branch]).text();
            !tip.is_ok_and(|tip| tip == self.record.head)
        };
        self.record.branch.as_ref().is_some_and(has_moved) || refusals::operation(&self.repository).is_some()
    }

    /// It is safe to do this again after a crash.
    fn restore(&mut self) -> Result<(), GitError> {
        let repository = self.repository.clone();
        let edited = self.edited_files().map(|path| repository.root.join(path));
        let dates: Vec<Snapshot> = edited.filter_map(Snapshot::take).collect();
        self.reset(&self.record.head.clone())?;

        let (present, deleted): (Vec<&Path>, Vec<&Path>) =
            self.edited_files().partition(|path| self.edited().has(path));
        for path in deleted
            .into_iter()
            .filter(|path| saved::is_file(&repository.root.join(path)))
        {
            files::remove_below(&repository.root, path)?;
        }
        for path in present {
            self.edited().restore(path)?;
            // What was built from another version of it must be built again.
            touch(&repository.root.join(path))?;
        }
        dates.into_iter().try_for_each(Snapshot::restore_date)?;
        for path in self.untracked().paths()? {
            if !self.untracked().is_unchanged(&path) {
                self.keep_if_changed(&path)?;
                self.untracked().restore(&path)?;
            }
        }

        let index = repository.ours().join("index");
        files::copy(&repository.saved().join("index"), &index)?;
        fs::rename(index, self.index())?;
        repository.git(["update-index", "-q", "--refresh"]).succeeds()?;
        if let Some(branch) = &self.record.branch {
            repository
                .git(["symbolic-ref", "-m", "polysect", "HEAD", branch])
                .bytes()?;
        }
        Ok(())
    }

    fn edited(&self) -> Saved {
        self.saved("edited")
    }

    fn untracked(&self) -> Saved {
        self.saved("untracked")
    }

    fn saved(&self, name: &str) -> Saved {
        Saved {
            root: self.repository.root.clone(),
            folder: self.repository.saved().join(name),
        }
    }

    fn changes(&self) -> PathBuf {
        self.repository.ours().join(format!("changes-{}", self.record.seconds))
    }

    fn index(&self) -> PathBuf {
        self.repository.git_dir.join("index")
    }

    /// The work trees of a repository share their refs.
    fn staged_ref(&self) -> String {
        let tree = polysect_text::key([self.repository.git_dir.as_os_str().as_encoded_bytes()]);
        format!("refs/polysect/staged-{tree}-{}", self.record.seconds)
    }
}
