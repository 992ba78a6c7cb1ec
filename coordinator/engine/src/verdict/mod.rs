//! What an outcome means.

pub mod exit_table;
pub mod failures;
pub mod judged;
pub mod meaning;
pub mod pictures;
pub mod signature;
mod units;
