//! The list of guards, and running them.

use super::different_failure::DifferentFailure;
use super::disturbance::Disturbance;
use super::guard::{Guard, Requests, Revision};
use super::lost_agents::LostAgents;
use super::outage::Outage;
use super::rig_mishaps::RigMishaps;
use super::unknown_pictures::UnknownPictures;
use super::worker_failures::WorkerFailures;
use crate::case::Case;
use crate::ledger::Ledger;
use crate::note::Note;
use crate::roster::Roster;
use crate::space::range::Range;
use crate::verdict::judged::Judged;
use crate::verdict::meaning::Verdict;

type NewGuard = fn(Case) -> Box<dyn Guard>;

/// Each guard sees the verdicts as those above it have revised them.
const GUARDS: &[NewGuard] = &[
    |case| Box::new(LostAgents::new(case)),
    |case| Box::new(RigMishaps::new(case)),
    |case| Box::new(UnknownPictures::new(case)),
    |case| Box::new(WorkerFailures::new(case)),
    |case| Box::new(Disturbance::new(case)),
    |case| Box::new(Outage::new(case)),
    |case| Box::new(DifferentFailure::new(case)),
];

/// The guards that compare verdicts, which each of several targets has for itself.
const TARGET_GUARDS: &[NewGuard] = &[|case| Box::new(Disturbance::new(case))];

/// What all guards together have found.
#[derive(Default)]
pub struct Guarded {
    pub requests: Requests,
    pub notes: Vec<Note>,
}

/// Lets each guard revise `judged`.
pub fn run(ledger: &Ledger, range: &Range, roster: &Roster, judged: &mut Judged) -> Guarded {
    run_these(GUARDS, ledger, range, roster, judged)
}

/// The same, for verdicts that were derived from those that `run` has revised.
pub fn run_for_target(ledger: &Ledger, range: &Range, roster: &Roster, judged: &mut Judged) -> Guarded {
    run_these(TARGET_GUARDS, ledger, range, roster, judged)
}

fn run_these(list: &[NewGuard], ledger: &Ledger, range: &Range, roster: &Roster, judged: &mut Judged) -> Guarded {
    let mut guards = Vec::new();
    for new in list {
        let case = Case::new(ledger, range, roster, judged);
        let guard = new(case);
        for revision in guard.revisions(case) {
            revise(judged, revision);
        }
        guards.push(guard);
    }

    let mut guarded = Guarded::default();
    for guard in guards {
        guarded
            .requests
            .add(guard.requests(Case::new(ledger, range, roster, judged)));
        guarded.notes.extend(guard.notes());
    }
    guarded
}

fn revise(judged: &mut Judged, revision: Revision) {
    match revision {
        Revision::Replace(index, judgement) => judged.steps[index].judgement = judgement,
        Revision::BlameWorker(index) => {
            judged.steps[index].judgement.verdict = Verdict::None;
            judged.steps[index].worker_at_fault = true;
        }
    }
}
