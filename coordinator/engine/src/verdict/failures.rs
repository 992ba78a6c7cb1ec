//! How the commits of one search fail.

use polysect_search::Node;

use super::meaning::Reason;
use super::signature::{PassingLines, Signature};
use crate::case::Case;
use crate::spec::Mark;

pub struct Failures<'a> {
    case: Case<'a>,
    passing: PassingLines,
}

impl<'a> Failures<'a> {
    pub fn of(case: Case<'a>) -> Self {
        let passes = case.outcomes(Mark::Good, None).filter(|_| !case.spec.is_suite());
        Self {
            case,
            passing: PassingLines::of(passes),
        }
    }

    /// None if the commit has not failed, or if the user has said what the failure looks like.
    pub fn at(&self, node: Node) -> Option<Signature> {
        let steps = &self.case.spec.steps;
        if !(steps.bad_if.is_empty() && steps.metric.is_empty() && steps.picture.is_empty()) {
            return None;
        }
        if self.case.spec.is_suite() {
            return Signature::of_messages(self.case.at(node).filter_map(|seen| match seen.reason {
                Reason::FailedWith(message) => Some(message),
                _ => None,
            }));
        }
        Signature::of(self.case.outcomes(Mark::Bad, Some(node)), &self.passing)
    }
}
