//! Guards against errors that repeat. More runs only make such an error look surer, so each needs a rule.
//!
//! To add a guard, implement [`Guard`] in a file of its own, declare the file here, and list it in [`Guards::new`].

mod alike_ends;
mod contradicted_boundary;
mod fixed_breakage;
mod foreign_branch;
mod guard;
mod marks;
mod misbehaving_end;
mod one_sided_worker;
mod stale_build;
mod stale_in_place;
mod superseded;
mod unproven_boundary;

use crate::answer::{Answer, Objection};
use crate::assessment::Assessment;
use crate::evidence::Evidence;
use crate::filtered::{Case, Filtered};
use crate::request::Request;
use crate::state::Trouble;
use crate::testable::Testable;
use guard::{Assess, Guard};

/// Every guard, for one pass over the evidence.
pub(crate) struct Guards(Vec<Box<dyn Guard>>);

impl Guards {
    /// The order matters: a guard filters what the earlier ones left, and the first halt or objection wins.
    pub fn new() -> Self {
        Self(vec![
            Box::new(marks::Marks),
            Box::new(superseded::Superseded),
            Box::new(one_sided_worker::OneSidedWorker::default()),
            Box::new(stale_build::StaleBuild::default()),
            Box::new(stale_in_place::StaleInPlace),
            Box::new(fixed_breakage::FixedBreakage),
            Box::new(misbehaving_end::MisbehavingEnd),
            Box::new(contradicted_boundary::ContradictedBoundary),
            Box::new(foreign_branch::ForeignBranch),
            Box::new(unproven_boundary::UnprovenBoundary),
            Box::new(alike_ends::AlikeEnds),
        ])
    }

    pub fn filter(&mut self, case: Case) -> Filtered {
        let mut filtered = Filtered::everything(case);
        for guard in &mut self.0 {
            guard.filter(case, &mut filtered);
        }
        filtered
    }

    pub fn check(&self, case: Case, filtered: &Filtered, testable: &Testable) -> Result<Vec<Request>, Trouble> {
        let mut requests = Vec::new();
        for guard in &self.0 {
            requests.extend(guard.check(case, filtered, testable)?);
        }
        Ok(requests)
    }

    pub fn object(&self, answer: &Answer) -> Option<Objection> {
        self.0.iter().find_map(|guard| guard.object(answer))
    }

    pub fn reassess(&self, evidence: &Evidence, first: &Assessment, assess: Assess) -> Option<Assessment> {
        self.0.iter().find_map(|guard| guard.reassess(evidence, first, assess))
    }
}
