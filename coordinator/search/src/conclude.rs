//! From the likeliest class of commits to the state of the search.

use crate::answer::{Answer, Objection};
use crate::assessment::Assessment;
use crate::filtered::{Case, Filtered};
use crate::graph::Graph;
use crate::guards::Guards;
use crate::node::Node;
use crate::record::Records;
use crate::search::Search;
use crate::spans::Spans;
use crate::state::{State, Trouble};
use crate::stop::{self, Decision};

/// Returns the state, and adds to `assessment` what is still to be done about the lead.
pub(crate) fn conclude(
    search: &Search,
    case: Case,
    guards: &Guards,
    filtered: &Filtered,
    assessment: &mut Assessment,
) -> State {
    let lead = assessment.belief.lead();
    let decision = stop::decide(search, assessment, lead);
    let Some(class) = lead.class else {
        return without_culprit(assessment, decision);
    };
    if decision == Decision::KeepSearching {
        return State::Open;
    }

    let candidates = assessment.belief.members(class);
    if candidates.len() > 1 {
        try_to_split(case.graph, &candidates, assessment);
        if assessment.splitter.is_some() {
            return State::Open;
        }
    }

    let answer = Answer::new(Records::new(case, filtered, assessment), candidates);
    match (guards.object(&answer), decision) {
        (Some(Objection::Needs(requests)), _) => {
            assessment.wants.extend(requests);
            State::Open
        }
        _ if !assessment.wants.is_empty() => State::Open,
        // A graft blames nobody, so it need not wait until the lead is sure.
        (Some(Objection::Instead(graft @ State::Graft { .. })), _) => graft,
        (Some(Objection::Instead(state)), Decision::Stop { .. }) => state,
        (None, Decision::Stop { confidence }) => answer.into_state(confidence),
        _ => State::Open,
    }
}

/// The state when no commit explains the evidence as well as there being no culprit.
fn without_culprit(assessment: &Assessment, decision: Decision) -> State {
    match decision {
        _ if !assessment.wants.is_empty() => State::Open,
        Decision::Stop { .. } => State::Stuck(Trouble::EndsAlike),
        _ if assessment.belief.classes.is_empty() => State::Stuck(Trouble::Undecided),
        _ => State::Open,
    }
}

/// Looks for a commit whose test would divide the candidates, and notes whether untestable commits hide them.
fn try_to_split(graph: &Graph, candidates: &Spans, assessment: &mut Assessment) {
    let open = candidates
        .without(&assessment.testable.closed)
        .without(&assessment.marked);
    let divides = |node: Node| candidates.exceeds(&graph.ancestors(node));
    let inside = open.iter().find(|&node| divides(node));
    assessment.splitter = inside.or_else(|| splitter_on_a_branch(graph, candidates, assessment));

    let probably_untestable = |node: Node| assessment.testable.is_enclosed(node, candidates.len() / 2 + 1);
    let is_hidden =
        open.len() < candidates.len() && open.iter().all(|node| probably_untestable(node) || !divides(node));
    if is_hidden && assessment.wants.is_empty() {
        assessment.hidden = Some(candidates.clone());
    }
}

/// An untested commit that branches off among the candidates, and so contains only some of them.
fn splitter_on_a_branch(graph: &Graph, candidates: &Spans, assessment: &Assessment) -> Option<Node> {
    let members: Vec<Node> = candidates.iter().collect();
    let contains_some = graph.descendants(&members);
    let contains_last = graph.descendants(&members[members.len() - 1..]);
    let divides = |node: Node| contains_some[node as usize] && !contains_last[node as usize];
    let is_tested = |node: Node| assessment.tested.contains(&node) || assessment.findings.other_cause.contains(&node);
    (0..=graph.tip()).find(|&node| divides(node) && assessment.may_test(node) && !is_tested(node))
}
