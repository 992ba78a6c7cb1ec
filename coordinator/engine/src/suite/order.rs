//! Tests that depend on each other. A run of only the open tests may then show another result than the whole suite,
//! and the user asked about the whole suite.

use std::collections::HashMap;

use polysect_search::{Assessment, Node, Side};

use crate::case::{Case, Observation};
use crate::spec::Mark;
use crate::verdict::judged::Judged;
use crate::verdict::meaning::{Reason, Verdict};

/// So many runs of the whole suite, and of a part of it, must disagree at one commit.
const LEAST_RUNS: [usize; 2] = [2, 3];

#[derive(Debug, PartialEq)]
pub enum Check {
    Stands,
    /// These commits need a run of the whole suite.
    Needs(Vec<Node>),
    Refuted,
}

fn is_partial(seen: &Observation) -> bool {
    seen.step.results.as_ref().is_some_and(|results| results.is_partial)
}

/// Whether an otherwise steady test gives one result in the whole suite and another in a part of it.
pub fn matters(case: Case) -> bool {
    let mut shown = HashMap::<(Node, bool), (Side, usize)>::new();
    for seen in case
        .observations()
        .filter(|seen| seen.reason != Reason::TestNotYetAdded)
    {
        let Some(side) = seen.side else { continue };
        let (first, runs) = shown.entry((seen.node, is_partial(&seen))).or_insert((side, 0));
        if *first != side {
            return false;
        }
        *runs += 1;
    }
    let least = if case.spec.deterministic { [1, 1] } else { LEAST_RUNS };
    shown.iter().any(|(&(node, partial), &(side, runs))| {
        let differs = |&(other, partial_runs): &(Side, usize)| other != side && partial_runs >= least[1];
        !partial && runs >= least[0] && shown.get(&(node, true)).is_some_and(differs)
    })
}

/// The same verdicts, with those of partial runs withdrawn.
pub fn of_whole_runs(case: Case) -> Judged {
    let mut judged = case.judged.clone();
    for seen in case.ended_steps().filter(is_partial) {
        judged.steps[seen.index].judgement.verdict = Verdict::None;
    }
    judged
}

/// The whole suite must fail on the failing side of `culprit`. If no partial run has failed there, it must also pass
/// on the other side.
pub fn check(case: Case, assessment: &Assessment, culprit: Node) -> Check {
    let failing = case.spec.side(Mark::Bad);
    let parents = case.range.graph().parents(culprit).iter();
    let mut boundary: Vec<(Node, Side)> = parents.map(|&parent| (parent, Side::Old)).collect();
    boundary.push((culprit, Side::New));
    let fails_in_part = |&(node, side): &(Node, Side)| {
        side == failing
            && case
                .at(node)
                .any(|seen| is_partial(&seen) && seen.side == Some(failing))
    };
    if boundary.iter().any(fails_in_part) {
        boundary.retain(|&(_, side)| side == failing);
    }

    let mut needed = Vec::new();
    for (node, expected) in boundary.into_iter().filter(|&(node, _)| case.may_test(node)) {
        let (partial, whole): (Vec<_>, Vec<_>) = case.at(node).partition(is_partial);
        let sides: Vec<Side> = whole.iter().filter_map(|seen| seen.side).collect();
        // A whole run may break off before it comes to the test.
        if partial.is_empty() || sides.contains(&expected) || sides.len() < whole.len() {
            continue;
        }
        let is_enough = case.spec.deterministic || sides.len() >= LEAST_RUNS[0];
        match case.range.search.settle(assessment, &sides) {
            Some(_) if is_enough => return Check::Refuted,
            _ => needed.push(node),
        }
    }
    if needed.is_empty() {
        Check::Stands
    } else {
        Check::Needs(needed)
    }
}
