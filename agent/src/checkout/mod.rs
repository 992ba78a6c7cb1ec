//! The agent's checkouts. They last from step to step, so that builds are incremental.

mod below;
mod carried;
mod contents;
pub mod dates;
mod fetch;
mod git_dir;
mod locked;
mod objects;
mod patch;
mod plain_diff;
pub mod pool;
mod repository;
pub mod reuse;
mod seed;
pub mod submodule;
mod update;
mod update_in_place;

pub use locked::{Checkout, Owner};
pub use update::Update;
pub use update_in_place::UpdateInPlace;
