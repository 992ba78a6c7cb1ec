//! From what the user asked for to a spec. Every mistake that shows without running a step is refused here.

pub mod advice;
mod carry;
pub mod draft;
pub mod ends;
mod environment;
mod fixes;
pub mod handover;
pub mod in_place;
mod lacks;
mod own_checkout;
mod pins;
mod ready_made;
mod replay;
mod revisions;
mod rules;
mod source;
