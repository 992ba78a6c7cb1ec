//! What is searched: a range of commits, and the patches that each of them gets.

pub mod overlays;
pub mod range;
mod where_broken;
