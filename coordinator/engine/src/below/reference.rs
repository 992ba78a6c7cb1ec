//! The failure that the top search found. Below the culprit, only that one is the bug.
//!
//! Nobody ever committed the trees that are tested there, so they may well fail in ways of their own.

use std::collections::BTreeSet;

use polysect_search::{Findings, Node, Rates, Shift};

use crate::case::Case;
use crate::halt::QuestionKind;
use crate::ledger::Step;
use crate::spec::Mark;
use crate::suite::book::{Shown, TestId};
use crate::verdict::failures::Failures;
use crate::verdict::meaning::{Judgement, Reason, Verdict};
use crate::verdict::signature::{PassingLines, Signature};

pub struct Reference {
    /// The places of the bad end's steps in the ledger. They show what a crash or a timeout means.
    pub at_bad_end: Vec<usize>,
    /// For a suite: the test that is followed.
    pub test: Option<TestId>,
    /// The top search saw no flakiness and no stale build.
    pub is_steady: bool,
    /// What the top search found of a flaky test, and of a number.
    pub rates: Option<Rates>,
    pub shift: Option<Shift>,
    messages: BTreeSet<u8>,
    signature: Option<Signature>,
    passing: PassingLines,
}

impl Reference {
    /// `failing` is the commit at the boundary that fails.
    pub fn new(top: Case, failing: Node, test: Option<TestId>, findings: &Findings) -> Self {
        let message = |reason| match reason {
            Reason::FailedWith(message) => Some(message),
            _ => None,
        };
        Self {
            at_bad_end: top.at(top.bad_end()).map(|seen| seen.index).collect(),
            test,
            is_steady: findings.flaky.is_none() && !findings.stale_builds && findings.doubted.is_empty(),
            rates: findings.flaky.filter(|_| top.spec.steps.metric.is_empty()),
            shift: findings.step,
            messages: top.at(failing).filter_map(|seen| message(seen.reason)).collect(),
            signature: Failures::of(top).at(failing).filter(|_| test.is_none()),
            passing: PassingLines::of(top.outcomes(Mark::Good, None).filter(|_| test.is_none())),
        }
    }

    fn shown(&self, step: &Step) -> Option<Shown> {
        Some(step.results.as_ref()?.of(self.test?))
    }

    /// Whether the step's test failed, and not in the known way.
    pub fn fails_otherwise(&self, step: &Step) -> bool {
        if let Some(Shown::Failed(message)) = self.shown(step) {
            return !self.messages.is_empty() && !self.messages.contains(&message);
        }
        let failure = (step.outcome.iter()).filter(|outcome| outcome.is_tested() && !outcome.succeeded());
        let is_unlike = |known: &Signature| {
            Signature::of(failure, &self.passing).is_some_and(|own| !own.is_part_of(known) && !known.is_part_of(&own))
        };
        self.signature.as_ref().is_some_and(is_unlike)
    }

    pub fn rejudge(&self, step: &Step, judgement: Judgement) -> Judgement {
        match (judgement.verdict, self.shown(step)) {
            (Verdict::BAD | Verdict::Results, _) if self.fails_otherwise(step) => {
                Verdict::Skip.because(Reason::UnlikeBadEnd)
            }
            (Verdict::Results, Some(Shown::Passed)) => Verdict::GOOD.because(Reason::Reported),
            (Verdict::Results, Some(Shown::Failed(message))) => Verdict::BAD.because(Reason::FailedWith(message)),
            (Verdict::Results, _) => Verdict::Skip.because(Reason::TestMissing),
            (Verdict::Question(kind), _)
                if kind == QuestionKind::PatchFails || judgement.reason == Reason::UnlikeBadEnd =>
            {
                Verdict::Skip.because(judgement.reason)
            }
            _ => judgement,
        }
    }
}

#[test]
fn a_failure_in_other_words_is_a_skip() {
    use crate::scene::{Scene, failure_saying};

    let mut scene = Scene::line(8);
    for (node, words) in [
        (3, "error: sum is 4"),
        (4, "error: sum is 17"),
        (5, "error: no such name"),
    ] {
        scene.ran(node, failure_saying(words));
    }
    let reference = scene.read(|case, assessment| Reference::new(case, 3, None, &assessment.findings));
    let verdict = |step| reference.rejudge(step, Verdict::BAD.because(Reason::Ending)).verdict;
    let verdicts: Vec<Verdict> = scene.ledger.steps.iter().map(verdict).collect();
    assert_eq!(verdicts, [Verdict::BAD, Verdict::BAD, Verdict::Skip]);
}
