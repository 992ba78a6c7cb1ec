//! What a guard can do, and when.

use crate::answer::{Answer, Objection};
use crate::assessment::Assessment;
use crate::evidence::Evidence;
use crate::filtered::{Case, Filtered};
use crate::request::Request;
use crate::state::Trouble;
use crate::testable::Testable;

/// A result that came this many times with no exception is taken to be steady.
pub(super) const REPEATS: usize = 4;

/// Assesses any evidence from the start.
pub(crate) type Assess<'a> = &'a dyn Fn(&Evidence) -> Assessment;

/// A guard implements only the methods that it needs. They are listed in the order in which they are called.
///
/// Each pass over the evidence makes new guards, so a guard's fields last from `filter` to `object` and no longer.
pub(super) trait Guard {
    /// Before the belief is built: sets observations aside, requests runs, or notes a finding.
    fn filter(&mut self, _case: Case, _filtered: &mut Filtered) {}

    /// After all filters: returns the runs that every answer must wait for, or halts the search.
    fn check(&self, _case: Case, _filtered: &Filtered, _testable: &Testable) -> Result<Vec<Request>, Trouble> {
        Ok(Vec::new())
    }

    /// Once there is a likely answer: returns a reason not to give it.
    fn object(&self, _answer: &Answer) -> Option<Objection> {
        None
    }

    /// Last, and on a new guard: replaces the `first` assessment with one of other evidence.
    fn reassess(&self, _evidence: &Evidence, _first: &Assessment, _assess: Assess) -> Option<Assessment> {
        None
    }
}
