//! All that the engine says to people. Programs read some of it too, so the fixed words must not change.

mod below;
mod changes;
mod halts;
mod no_culprit;
mod notes;
pub mod reasons;
mod waiting;
