//! The engine in simulated worlds, with a culprit planted in each.

mod builds;
mod fleet;
mod history;
mod scheduling;
mod search;
mod situations;
mod trust;
mod world;
