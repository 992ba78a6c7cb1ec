//! What a step needs and leaves on disk: blobs, archives, git mirrors, diffs, logs, pictures and reports.

pub mod archive;
pub mod blobs;
pub mod chunks;
pub mod diff;
pub mod files;
pub mod git;
pub mod limits;
mod manifest;
pub mod mirror;
pub mod parts;
pub mod picture;
pub mod pin;
mod quantity;
pub mod report;
pub mod scan;
pub mod terminal;
mod thread;

pub use thread::blocking;
