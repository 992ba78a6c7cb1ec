//! The agent's checkouts. They last from step to step, so that builds are incremental.

mod carried;
mod contents;
mod dates;
mod git_dir;
mod locked;
mod patch;
mod plain_diff;
pub mod pool;
mod repository;
pub mod submodule;
mod update;

pub use locked::Checkout;
pub use update::Update;
