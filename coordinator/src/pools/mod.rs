//! Agents on demand. A cluster manager places and limits them. We only ask for them, and give them back.
//!
//! Each launch is in the journal from before its command runs until it has been cancelled, so a restart neither
//! repeats nor forgets one. Each has a token of its own, so a job that starts too late is refused, and exits.

mod backoff;
mod command;
mod job;
mod launcher;
mod pool;

pub use launcher::Launcher;
pub use pool::Pool;
