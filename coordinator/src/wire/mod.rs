//! Converts between protobuf messages and the engine's own types. Whatever is malformed is refused here.

pub mod advice;
pub mod agents;
mod below;
pub mod events;
#[cfg(test)]
mod golden;
pub mod labels;
mod many;
pub mod outcome;
pub mod spec;
pub mod status;
pub mod values;
