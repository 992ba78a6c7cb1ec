//! The engine: it decides what to test and what the results mean. It does no I/O and reads no clock.
//!
//! Give [`Engine::handle`] the time and an [`Input`], and carry out the [`Effects`] that it returns. The product, the
//! simulations and the benchmarks all drive it in this way. `docs/architecture.md` has a map of the files.

mod advice;
mod below;
mod bisect;
mod case;
mod clients;
mod effects;
mod engine;
mod event;
mod guards;
mod halt;
mod hello;
mod ids;
mod input;
mod inquiries;
mod keys;
mod ledger;
mod many;
mod note;
mod opinion;
mod outcome;
mod plan;
mod queries;
mod reply;
mod request;
mod roster;
#[cfg(test)]
mod scene;
mod schedule;
mod space;
mod spec;
mod state;
mod status;
mod stored_build;
mod suite;
mod verdict;
mod words;

pub use below::contents::{Contents, Dependency, History, PinPlace, StoredDiff};
pub use below::results::{Inside, InsideFinding, Reduced, Stop};
pub use bisect::earlier::EarlierAnswer;
pub use effects::*;
pub use engine::Engine;
pub use event::*;
pub use halt::*;
pub use hello::*;
pub use ids::*;
pub use input::*;
pub use inquiries::lookups::{Diff, LookedUp, Lookup, Warning};
pub use inquiries::revert::RevertResult;
pub use keys::Keys;
pub use ledger::{Ledger, Step, StepList};
pub use many::no_culprit::NoCulprit;
pub use note::{Note, Unfinished};
pub use opinion::*;
pub use outcome::*;
pub use queries::{OpenStep, Queries};
pub use reply::*;
pub use schedule::demand::{Demand, Offer};
pub use schedule::waiting::Waiting;
pub use space::range::Range;
pub use spec::*;
pub use state::StateKind;
pub use status::bisect::{Candidates, Culprit, Lead, Status, Stretch};
pub use status::many::{Cause, Grid, GridRow, Unexplained};
pub use status::model::ModelReport;
pub use status::probes::{Probe, ProbeSource};
pub use status::repairs::UsedRepair;
pub use status::workers::{WorkerState, WorkerStatus};
pub use stored_build::StoredBuild;
pub use suite::tally::Tally;
pub use verdict::meaning::Verdict;
