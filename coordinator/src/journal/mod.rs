//! The journal: every event of every bisect, in SQLite. A write has reached the disk when its call returns.

mod advice;
pub mod bisects;
pub mod database;
pub mod fleet;
mod kinds;
