//! The shell around the engine. It gives the engine its inputs, and carries out the effects: first the records, and
//! only then the actions.

mod artifacts;
pub mod chores;
pub mod commands;
pub mod core;
pub mod loaded;
pub mod statuses;
pub mod streams;
#[cfg(test)]
mod tests;
pub mod workers;
