//! What clients see. It lacks what only the repository knows, such as the commits' subjects.

pub mod bisect;
pub mod many;
pub mod model;
mod notes;
pub mod probes;
pub mod repairs;
pub mod workers;
