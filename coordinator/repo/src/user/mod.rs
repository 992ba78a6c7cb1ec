//! The user's own repository. It is only ever read: our mirror borrows its objects.

mod error;
mod lfs;
pub mod location;
pub mod manifest;
pub mod mirror;
pub mod patches;
pub mod paths;
pub mod pinned;
pub mod refs;
mod repo;
pub mod settings;
pub mod submodules;
pub mod tool_files;
mod versions;

pub use error::UserRepoError;
pub use repo::Repo;
