//! Borrowing the user's checkout, and moving it from commit to commit. Each file is saved before it is overwritten.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use polysect_store::files;
use polysect_store::git::{self, GitError};

use super::record::Record;
use super::refusals;
use super::saved::{self, Saved};
use super::user_repository::{GITLINK, UserRepository, path, paths};

/// How many paths go on one command line.
const PATHS_AT_ONCE: usize = 100;

pub(crate) struct Borrowed {
    pub repository: UserRepository,
    pub record: Record,
}

impl Borrowed {
    /// Borrows the checkout, unless it is borrowed already.
    pub fn take(repository: UserRepository) -> Result<Self, GitError> {
        if repository.is_borrowed() {
            let record = Record::read(&repository)?;
            return Ok(Self { repository, record });
        }
        refusals::check(&repository)?;
        let as_texts = |paths: Vec<PathBuf>| paths.into_iter().map(PathBuf::into_os_string).collect();
        let edited: Vec<OsString> = as_texts(repository.edited_files()?);
        let record = Record {
            branch: repository.branch(),
            head: repository.head()?,
            rewritten: edited.iter().cloned().collect(),
            edited,
            submodules: as_texts(repository.submodules()?),
            expected: Vec::new(),
            seconds: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
        };
        let borrowed = Self { repository, record };
        borrowed.save_work()?;
        Ok(borrowed)
    }

    fn save_work(&self) -> Result<(), GitError> {
        let (repository, folder) = (&self.repository, self.repository.saved());
        files::remove(&folder)?;
        fs::create_dir_all(&folder)?;
        for path in self.record.edited() {
            repository.saved_tracked().add(path)?;
        }
        // A step may run `git clean`.
        for path in refusals::untracked_files(repository)? {
            repository.saved_untracked().add(&path)?;
        }
        files::copy(&repository.git_dir.join("index"), &folder.join("index"))?;
        let staged = repository.git(["write-tree"]).text()?;
        repository
            .git(["update-ref", &repository.staged_ref(), &staged])
            .bytes()?;
        // These two are for a person, in case the checkout cannot be given back.
        fs::write(folder.join("uncommitted.patch"), repository.edits(&[])?)?;
        let of_staged = repository.git(["diff-tree", "--patch", "--binary", "HEAD", &staged]);
        fs::write(folder.join("staged.patch"), of_staged.bytes()?)?;

        nix::unistd::syncfs(File::open(&folder)?).map_err(io::Error::from)?;
        Ok(self.record.write(repository)?)
    }

    /// Moves the checkout and its submodules to the commit. Untracked files stay, or come back once there is room.
    pub fn check_out(&mut self, commit: &str) -> Result<(), GitError> {
        self.reset(commit)?;
        let untracked = self.repository.saved_untracked();
        for path in untracked.paths()? {
            if untracked.obstacle(&path).is_none() {
                untracked.restore(&path)?;
            }
        }
        for folder in self.record.submodules() {
            let mut in_index = OsString::from(":0:");
            in_index.push(folder);
            if let Ok(link) = self.repository.git(["rev-parse", "--verify"]).args([in_index]).text() {
                Self::take(UserRepository::open(&self.repository.root.join(folder))?)?.check_out(&link)?;
            }
        }
        Ok(())
    }

    pub(super) fn reset(&mut self, commit: &str) -> Result<(), GitError> {
        // Otherwise git would write again every file whose date has changed.
        self.repository.git(["update-index", "-q", "--refresh"]).succeeds()?;
        self.keep_changes()?;
        self.record.expected.push(commit.to_owned());
        self.make_room(&self.changed_by(commit)?)?;
        self.repository.git(["read-tree", "--reset", "-u", commit]).bytes()?;
        self.repository
            .git(["update-ref", "--no-deref", "-m", "polysect", "HEAD", commit])
            .bytes()?;
        self.record.expected = vec![commit.to_owned()];
        Ok(self.record.write(&self.repository)?)
    }

    /// The files in which the commit and the index differ.
    fn changed_by(&self, commit: &str) -> Result<Vec<PathBuf>, GitError> {
        let diff = self
            .repository
            .git(["diff-index", "--cached", "--raw", "-z", "--no-renames", commit]);
        let listing = diff.bytes()?;
        // Each entry is `:MODE MODE …`, and then the path. The first mode is the commit's.
        let fields: Vec<&[u8]> = git::fields(&listing).collect();
        let is_submodule = |entry: &[u8]| entry[1..].starts_with(GITLINK) || entry.starts_with(b":000000 160000");
        let entries = fields.chunks_exact(2).filter(|entry| !is_submodule(entry[0]));
        Ok(entries.map(|entry| path(entry[1])).collect())
    }

    /// Saves the user's files that writing to these paths would destroy.
    pub fn make_room(&mut self, wanted: &[PathBuf]) -> Result<(), GitError> {
        let repository = &self.repository;
        let refuse = |what: &str, folder: &Path| {
            Err(GitError::Refused(format!(
                "it would overwrite your {what} {}",
                folder.display()
            )))
        };
        let is_overwritten = |folder: &&Path| {
            wanted
                .iter()
                .any(|path| path.starts_with(folder) || folder.starts_with(path))
        };
        if let Some(folder) = self.record.submodules().find(is_overwritten) {
            return refuse("submodule", folder);
        }

        let in_the_way: Vec<&Path> = wanted
            .iter()
            .filter_map(|path| repository.saved_untracked().obstacle(path))
            .collect();
        let mut untracked = BTreeSet::new();
        for some in in_the_way.chunks(PATHS_AT_ONCE) {
            untracked.extend(paths(repository.git(["ls-files", "--others", "-z", "--"]).args(some))?);
        }
        for path in &untracked {
            if !saved::is_file(&repository.root.join(path)) {
                return refuse("repository", path);
            }
            self.keep_if_changed(&repository.saved_untracked(), path)?;
            repository.saved_untracked().add(path)?;
        }
        for path in wanted {
            if !untracked.contains(path) && !self.record.rewritten.contains(path.as_os_str()) {
                repository.saved_tracked().add(path)?;
            }
        }
        self.record.rewritten.extend(wanted.iter().map(OsString::from));
        Ok(self.record.write(repository)?)
    }

    /// Records the files that we have written, so that the next reset undoes them and takes them for nobody's work.
    pub fn own(&mut self, written: &[PathBuf]) -> Result<(), GitError> {
        let (present, gone): (Vec<_>, Vec<_>) = written
            .iter()
            .partition(|path| saved::is_file_below(&self.repository.root, path));
        for (flags, paths) in [(&["--force-remove"][..], gone), (&["--add", "--replace"], present)] {
            for some in paths.chunks(PATHS_AT_ONCE) {
                self.repository
                    .git(["update-index"])
                    .args(flags)
                    .args(["--"])
                    .args(some)
                    .bytes()?;
            }
        }
        self.record.expected = vec![self.repository.git(["write-tree"]).text()?];
        Ok(self.record.write(&self.repository)?)
    }

    /// Whatever has changed the tracked files since we left them may have been a person.
    fn keep_changes(&mut self) -> Result<(), GitError> {
        let mut changed: Option<BTreeSet<PathBuf>> = None;
        for tree in &self.record.expected {
            let diff = self
                .repository
                .git(["diff-index", "--name-only", "-z", "--ignore-submodules", tree]);
            let differing = paths(diff)?.into_iter();
            changed = Some(
                differing
                    .filter(|path| changed.as_ref().is_none_or(|so_far| so_far.contains(path)))
                    .collect(),
            );
        }
        for path in changed.unwrap_or_default() {
            if !self.repository.saved_tracked().is_unchanged(&path) {
                self.keep(&path)?;
            }
            self.record.rewritten.insert(path.into());
        }
        Ok(())
    }

    pub(super) fn keep_if_changed(&self, saved: &Saved, path: &Path) -> io::Result<()> {
        if saved.has(path) && !saved.is_unchanged(path) {
            self.keep(path)
        } else {
            Ok(())
        }
    }

    /// Copies a file to the first of the numbered folders for changes that has no other version of it.
    pub(super) fn keep(&self, path: &Path) -> io::Result<()> {
        let folder = |number: u32| Saved {
            root: self.repository.root.clone(),
            folder: self.record.changes(&self.repository).join(number.to_string()),
        };
        let has_room = |kept: &Saved| kept.is_unchanged(path) || saved::obstacle(&kept.folder, path).is_none();
        (1..)
            .map(folder)
            .find(has_room)
            .expect("there is no last number")
            .add(path)
    }
}
