//! The search below the culprit: into the dependency that it moves, to any depth, and then among its hunks.
//!
//! Each is a level: a range of its own, searched like the top one, with its steps in the same ledger.

pub mod contents;
mod dependency;
pub mod descent;
pub mod hunk_marks;
mod hunks;
pub mod inner;
pub mod level;
mod reference;
pub mod results;
mod site;
