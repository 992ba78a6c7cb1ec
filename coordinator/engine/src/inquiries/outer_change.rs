//! Inside a dependency, a commit may fail only because it needs the rest of the outer commit, and fail just like the
//! bug. So that rest is tried without the move, and then together with the inner culprit.

use polysect_search::{Assessment, Node, Side};

use super::progress::Progress;
use super::trial::{Trial, TrialResult};
use crate::case::Case;
use crate::halt::Halt;

/// Done with the reason not to blame `culprit`, if there is one.
pub fn advance(case: Case, assessment: &Assessment, culprit: Node) -> Progress<Option<Halt>> {
    let (range, graph) = (case.range, case.range.graph());
    let (Some(fix), Some(&parent)) = (case.spec.fixes.first(), graph.parents(culprit).first()) else {
        return Progress::Done(None);
    };
    let older_end = range.node(&case.spec.ends().1[0]).expect("the ends are in the graph");
    let (unmoved, moved, changed) = match range.goes_back() {
        true => (graph.tip(), parent, Side::Old),
        false => (older_end, culprit, Side::New),
    };
    let trials = [
        (unmoved, changed, Halt::OuterChangeSuffices),
        (moved, changed.other(), Halt::NeedsOuterChange(range.commit(moved))),
    ];
    for (node, refuting, halt) in trials {
        match Trial::new(case, node, vec![fix.overlay.clone()]).result(assessment) {
            TrialResult::Needs(request) => return Progress::Needs(vec![request]),
            TrialResult::Shows(side) if side == refuting => return Progress::Done(Some(halt)),
            TrialResult::Shows(_) | TrialResult::Untestable => {}
        }
    }
    Progress::Done(None)
}
