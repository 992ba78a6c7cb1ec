//! What can go wrong when the user's repository is read.

use std::io;
use std::path::PathBuf;

use polysect_store::git::GitError;

#[derive(Debug, thiserror::Error)]
pub enum UserRepoError {
    /// The user's mistake.
    #[error("{0}")]
    Invalid(String),
    #[error("polysect needs git 2.32 or later")]
    OldGit,
    #[error("cannot make the state folder {}; give another --state-dir", .0.display())]
    StateDir(PathBuf, #[source] io::Error),
    #[error("this partial clone lacks files of the range, and cannot fetch them")]
    PartialClone(#[source] GitError),
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub type Result<T> = std::result::Result<T, UserRepoError>;
