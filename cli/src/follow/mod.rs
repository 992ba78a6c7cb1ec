//! Follows a bisect to its end or its halt.

pub mod follower;
mod local_agent;
mod prompt;
mod updates;
