//! One lease's step, from fetching what it needs to its outcome.

mod capture;
mod causes;
mod compiler_cache;
mod context;
mod first_error;
mod folder;
mod local;
mod on_rig;
mod perform;
mod reports;
mod surroundings;

pub use context::Step;
pub use folder::StepFolder;
pub use perform::perform;
