//! The search: which commit to test next, and what the results so far allow us to say.
//!
//! Everything here is a pure function of a [`Graph`] and the [`Evidence`], so undo, a changed rule and a
//! restart are the same operation: assess again.
//!
//! The search speaks of [`Side::Old`] and [`Side::New`] rather than good and bad, since the commit sought
//! may have fixed the test as well as broken it.
//!
//! [`Search::assess`] works in this order:
//!
//! 1. `metric` reads each number as a side, if the test prints numbers.
//! 2. `guards` filter the observations, and may request runs or halt.
//! 3. `belief` gives each commit its chance of being the culprit.
//! 4. `proof` weighs the likeliest commit against every rival, at every failure rate.
//! 5. `conclude` lets the guards object to that answer, and sets the [`State`].
//!
//! While the state is open, [`Search::choose`] names the next probe.

mod ancestry;
mod answer;
mod assess;
mod assessment;
mod belief;
mod builds;
mod choose;
mod conclude;
mod estimates;
mod evidence;
mod filtered;
mod findings;
#[cfg(test)]
mod fixture;
mod graph;
mod guards;
mod metric;
mod narrow;
mod node;
mod noise;
mod opinion;
mod partition;
mod prior;
mod proof;
mod record;
mod reduce;
mod request;
mod search;
mod settings;
mod sides;
mod sound_builds;
mod spans;
mod state;
mod tally;
mod testable;

pub use assessment::Assessment;
pub use builds::{Builds, StaleCheck};
pub use choose::{Choice, Question};
pub use evidence::{Evidence, Observation, Origin, Seen, Side, WorkerId};
pub use findings::{Findings, Shift};
pub use graph::{Graph, Role};
pub use node::Node;
pub use noise::Rates;
pub use opinion::Opinion;
pub use reduce::{Reduction, reduce};
pub use request::Request;
pub use search::Search;
pub use settings::{Judge, Settings};
pub use spans::Spans;
pub use state::{State, Trouble};

/// An older name for [`Request`].
pub type Want = Request;
/// An older name for [`Observation`].
pub type Run = Observation;
/// An older name for [`Shift`].
pub type Step = Shift;
