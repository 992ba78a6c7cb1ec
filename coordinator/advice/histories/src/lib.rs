//! Generated git histories with known culprits, for measuring and tuning models.
//!
//! The folders `evaluation` and `training` hold a file for each program. They are compiled in, so that an installed
//! polysect has them.

mod error;
mod history;
mod program;
mod repository;

pub use error::HistoryError;
pub use history::Regression;
pub use program::Set;
pub use repository::{BAD, GOOD, Written, write};
