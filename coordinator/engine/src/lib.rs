//! The engine: it decides what to test and what the results mean. It does no I/O and reads no clock.

mod ids;
mod opinion;
mod space;
mod spec;

pub use ids::*;
pub use opinion::*;
pub use space::range::Range;
pub use spec::*;
