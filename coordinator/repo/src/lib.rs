//! All reading of git: ranges, commits, diffs, file roles and blame.

pub mod blame;
