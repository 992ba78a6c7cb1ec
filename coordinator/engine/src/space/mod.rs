//! What is searched: a range of commits, and the patches that each of them gets.

pub mod overlays;
pub mod prebuilt;
pub mod range;
mod stacks;
mod where_broken;
