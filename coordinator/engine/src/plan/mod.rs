//! Planning for one bisect: which step to start on the workers that are free, and which running steps still matter.

pub mod ahead;
pub mod inventory;
pub mod next;
mod prebuilt;
mod probes;
mod shared;
pub mod steps;
pub mod unwanted;
pub mod worker;
