//! Why a set of histories could not be made.

#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    #[error("`{subject}` finds its place in {file} {times} times")]
    Edit {
        subject: String,
        file: String,
        times: usize,
    },
    #[error(transparent)]
    Program(#[from] toml::de::Error),
    #[error(transparent)]
    Settings(#[from] toml::ser::Error),
    #[error(transparent)]
    Git(#[from] polysect_store::git::GitError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
