//! The search: which commit to test next, and what the results so far allow us to say.
//!
//! Everything here is a pure function of a [`Graph`] and the [`Evidence`], so undo, a changed rule and a
//! restart are the same operation: assess again.
//!
//! The search speaks of [`Side::Old`] and [`Side::New`] rather than good and bad, since the commit sought
//! may have mended the test as well as broken it.

mod ancestry;
mod assess;
mod belief;
mod choose;
mod ends;
mod evidence;
mod graph;
mod metric;
mod noise;
mod opinion;
mod outlook;
mod reduce;
mod sift;
mod spans;
mod testable;
mod verify;

pub use assess::{Assessment, Findings, Search, Settings, State, Trouble};
pub use choose::{Choice, Question};
pub use evidence::{Evidence, Observation, Request, Seen, Side, WorkerId};
pub use graph::{Graph, Node, Role};
pub use metric::Shift;
pub use noise::{Judge, Rates};
pub use opinion::Opinion;
pub use reduce::{Reduction, reduce};
pub use spans::Spans;

/// An older name for [`Request`].
pub type Want = Request;
/// An older name for [`Observation`].
pub type Run = Observation;
/// An older name for [`Shift`].
pub type Step = Shift;
