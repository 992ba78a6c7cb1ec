//! All that is kept of a borrowed checkout. It is on disk before each change, so another process can undo that.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use polysect_store::files;
use serde::{Deserialize, Serialize};

use super::saved::Saved;
use super::user_repository::UserRepository;

#[derive(Serialize, Deserialize)]
pub struct Record {
    /// Such as `refs/heads/main`. None for a detached HEAD.
    pub branch: Option<String>,
    pub head: String,
    /// The tracked files that differed from `head`. Those that have no copy were deleted.
    pub edited: Vec<OsString>,
    pub submodules: Vec<OsString>,
    /// The paths that may no longer hold what the user had there.
    pub rewritten: BTreeSet<OsString>,
    /// The trees that we may have left in the checkout: two during a move, and none before the first.
    pub expected: Vec<String>,
    /// When it was borrowed.
    pub seconds: u64,
}

impl Record {
    pub fn read(repository: &UserRepository) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(repository.record())?)?)
    }

    pub fn write(&self, repository: &UserRepository) -> io::Result<()> {
        files::replace(&repository.record(), &serde_json::to_vec(self)?)
    }

    pub fn edited(&self) -> impl Iterator<Item = &Path> {
        self.edited.iter().map(Path::new)
    }

    pub fn submodules(&self) -> impl Iterator<Item = &Path> {
        self.submodules.iter().map(Path::new)
    }

    /// The folder for whatever a step or a person changes meanwhile.
    pub fn changes(&self, repository: &UserRepository) -> PathBuf {
        repository.ours().join(format!("changes-{}", self.seconds))
    }
}

impl UserRepository {
    /// They are saved byte for byte, since git's own copy lacks what filters, line ends and modes change.
    pub(super) fn saved_tracked(&self) -> Saved {
        self.saved_in("tracked")
    }

    pub(crate) fn saved_untracked(&self) -> Saved {
        self.saved_in("untracked")
    }

    fn saved_in(&self, name: &str) -> Saved {
        Saved {
            root: self.root.clone(),
            folder: self.saved().join(name),
        }
    }

    /// Only the saved index names what is staged, so this ref keeps it from `git gc`. Work trees share their refs.
    pub(super) fn staged_ref(&self) -> String {
        let tree = polysect_text::key([self.git_dir.as_os_str().as_encoded_bytes()]);
        format!("refs/polysect/staged-{tree}")
    }
}
