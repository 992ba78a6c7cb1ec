//! Scheduling for all bisects together: the fleet, the shares, and the leases.

pub mod agents;
pub mod announcer;
pub mod demand;
pub mod entries;
pub mod entry;
pub mod errands;
pub mod fleet;
pub mod fleet_halts;
pub mod hold;
pub mod lease_ids;
mod preempt;
pub mod share;
pub mod waiting;
