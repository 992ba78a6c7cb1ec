//! Runs of a commit with other patches than its own.

use polysect_search::{Assessment, Node, Side, WorkerId};

use crate::case::{Case, Observation};
use crate::request::Request;
use crate::space::overlays::same_tree;
use crate::spec::OverlayKind;
use crate::spec::{Mark, Overlay};
use crate::verdict::meaning::Verdict;

pub struct Trial<'a> {
    case: Case<'a>,
    node: Node,
    overlays: Vec<Overlay>,
}

pub enum TrialResult {
    Needs(Request),
    Shows(Side),
    Untestable,
}

impl<'a> Trial<'a> {
    pub fn new(case: Case<'a>, node: Node, mut overlays: Vec<Overlay>) -> Self {
        // These show only in a build from source.
        if overlays
            .iter()
            .any(|overlay| matches!(overlay.kind, OverlayKind::Repair | OverlayKind::Revert))
        {
            overlays.retain(|overlay| overlay.kind != OverlayKind::Prebuilt);
        }
        Self { case, node, overlays }
    }

    /// The finished runs, oldest first.
    pub fn runs(&self) -> impl DoubleEndedIterator<Item = Observation<'a>> {
        let here = self
            .case
            .ended_steps()
            .filter(|seen| seen.node == self.node && seen.verdict != Verdict::None);
        here.filter(|seen| same_tree(&seen.step.lease.overlays, &self.overlays))
    }

    pub fn request(self) -> Request {
        Request::once(self.node, self.overlays)
    }

    /// Repeats the run from clean until its side is settled, or until most runs have failed to show one.
    pub fn result(self, assessment: &Assessment) -> TrialResult {
        let trusted: Vec<Observation> = self
            .runs()
            .filter(|seen| self.case.spec.deterministic || seen.is_clean())
            .collect();
        let sides: Vec<Side> = trusted.iter().filter_map(|seen| seen.side).collect();
        let failures = trusted.len() - sides.len();
        match self.case.range.search.settle(assessment, &sides) {
            Some(side) => TrialResult::Shows(side),
            None if failures > sides.len() => TrialResult::Untestable,
            None => {
                let on = self.workers_that_show_the_bug(assessment);
                TrialResult::Needs(Request {
                    clean: true,
                    on,
                    ..self.request()
                })
            }
        }
    }

    fn workers_that_show_the_bug(&self, assessment: &Assessment) -> Vec<WorkerId> {
        let failing = Some(self.case.spec.side(Mark::Bad));
        let shows_the_bug = |worker: &WorkerId| {
            !assessment.findings.doubted.contains(worker)
                && self
                    .case
                    .observations()
                    .any(|seen| seen.worker == *worker && seen.side == failing)
        };
        self.case.roster.testers.iter().copied().filter(shows_the_bug).collect()
    }
}
