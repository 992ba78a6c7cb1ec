//! Inquiries: side questions that take several runs. Each is asked again after every event, until it is done.

pub mod control;
pub mod lookups;
pub mod other_failure;
pub mod outer_change;
pub mod own_checkout;
pub mod progress;
pub mod repair;
pub mod revert;
pub mod silence;
mod stretch_end;
mod trial;
pub mod undone;
pub mod witness;
