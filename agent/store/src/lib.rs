//! What a step needs and leaves on disk: blobs, archives, git mirrors, logs, pictures and reports.

pub mod archive;
pub mod blobs;
pub mod chunks;
pub mod files;
pub mod git;
pub mod limits;
mod manifest;
pub mod mirror;
pub mod picture;
mod quantity;
pub mod report;
pub mod scan;
pub mod terminal;
mod thread;

pub use thread::blocking;
