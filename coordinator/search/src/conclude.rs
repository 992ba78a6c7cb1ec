//! From the likeliest class of commits to the state of the search.

use crate::answer::{Answer, Objection};
use crate::assessment::Assessment;
use crate::belief::Lead;
use crate::evidence::Side;
use crate::filtered::{Case, Filtered};
use crate::graph::Graph;
use crate::guards::Guards;
use crate::node::Node;
use crate::partition::Site;
use crate::proof::{Proof, prove};
use crate::record::Records;
use crate::request::Request;
use crate::search::Search;
use crate::spans::Spans;
use crate::state::{State, Trouble};

/// The chance at which a lead is worth proving, if the test looks steady and if it does not. Until then, the belief
/// chooses the probes.
const WORTH_PROVING_IF_STEADY: f64 = 0.5;
const WORTH_PROVING_IF_NOISY: f64 = 0.8;

/// Returns the state, and adds to `assessment` what is still to be done about the lead.
pub(crate) fn conclude(
    search: &Search,
    case: Case,
    guards: &Guards,
    filtered: &Filtered,
    assessment: &mut Assessment,
) -> State {
    let lead = assessment.belief.lead();
    // A halt blames nobody, so the belief's word is enough for it.
    let may_halt = lead.chance >= search.settings.confidence;
    let Some((class, proof)) = try_to_prove(search, filtered, assessment, lead) else {
        return without_answer(assessment, may_halt);
    };

    let candidates = assessment.belief.members(class);
    if candidates.len() > 1 {
        try_to_split(case.graph, &candidates, assessment);
        if assessment.splitter.is_some() {
            return State::Open;
        }
    }

    let answer = Answer::new(Records::new(case, filtered, assessment), candidates);
    let mut requests = Vec::new();
    match (guards.object(&answer), &proof) {
        (Some(Objection::Needs(needed)), _) => requests = needed,
        _ if !assessment.wants.is_empty() => {}
        (Some(Objection::Instead(graft @ State::Graft { .. })), _) => return graft,
        (Some(Objection::Instead(halt)), _) if may_halt => return halt,
        // More runs at a boundary that contradicts itself would prove nothing.
        (Some(Objection::Instead(_)), _) => return State::Open,
        (None, &Proof::Complete { confidence }) => return answer.into_state(confidence),
        (None, &Proof::Blocked { rival }) => {
            let rivals = rival.map(|member| assessment.belief.members(assessment.belief.class_of(member)));
            assessment.hidden = Some(answer.candidates.union(&rivals.unwrap_or_default()));
            return State::Stuck(Trouble::Undecided);
        }
        (None, Proof::Needs { .. }) => {}
    }

    let culprit = answer.culprit();
    if case.builds.clean_is_cheap {
        // The culprit's clean build comes last, so its failures lie on both sides of the passes.
        requests.sort_by_key(|request| Some(request.node) == culprit);
    }
    let mut runs_left = requests.len();
    if let Proof::Needs {
        requests: repeats,
        runs,
    } = proof
    {
        requests.extend(repeats);
        runs_left = runs_left.max(runs);
    }
    if let Some(latest) = filtered.observations.last()
        && case.builds.one_slot
        && case.builds.repeat_in_blocks
        && assessment.findings.flaky.is_none()
    {
        cheapest_first(&mut requests, latest.node);
    }
    assessment.wants.extend(requests);
    // Until something has passed, there may well be no culprit.
    let passing = case.settings.failing.other();
    let has_passed = case.evidence.marked(passing).next().is_some()
        || filtered.observations.iter().any(|seen| seen.side() == Some(passing));
    assessment.confirming = culprit
        .filter(|_| has_passed)
        .map(|culprit| (culprit, runs_left.max(1)));
    State::Open
}

/// First the repeats of the commit that is `built`, then the flip that starts from it.
fn cheapest_first(requests: &mut [Request], built: Node) {
    requests.sort_by_key(|request| {
        let is_repeat = request.node == built && !request.clean && request.after.is_none();
        (!is_repeat, request.after != Some(built))
    });
}

/// The leading class and its proof so far. None if no class is likely enough.
fn try_to_prove(search: &Search, filtered: &Filtered, assessment: &Assessment, lead: Lead) -> Option<(usize, Proof)> {
    if search.settings.is_trusted() {
        return Some((lead.class?, Proof::Complete { confidence: 1.0 }));
    }
    let worth_proving = match assessment.findings.flaky {
        None => WORTH_PROVING_IF_STEADY,
        Some(_) => WORTH_PROVING_IF_NOISY.min(search.settings.confidence),
    };
    let class = match steady_culprit(assessment) {
        Some(culprit) => assessment.belief.class_of(culprit),
        None => lead.class.filter(|_| lead.chance >= worth_proving)?,
    };
    Some((class, prove(search, assessment, &filtered.observations, class)))
}

/// The commit that plain bisection names, if no result contradicts it.
fn steady_culprit(assessment: &Assessment) -> Option<Node> {
    let culprit = assessment
        .steady
        .iter()
        .next()
        .filter(|_| assessment.steady.len() == 1)?;
    let agrees = |site: &Site| {
        site.tally.only()
            == Some(if site.contains.contains(culprit) {
                Side::New
            } else {
                Side::Old
            })
    };
    assessment.sites.iter().all(agrees).then_some(culprit)
}

/// The state while no class of commits is likely enough. With `may_halt`, it is likely that there is no culprit.
fn without_answer(assessment: &Assessment, may_halt: bool) -> State {
    if !assessment.wants.is_empty() {
        State::Open
    } else if may_halt {
        State::Stuck(Trouble::EndsAlike)
    } else if assessment.belief.classes.is_empty() {
        State::Stuck(Trouble::Undecided)
    } else {
        State::Open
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
    if (is_hidden || assessment.testable.hides_most_of(candidates)) && assessment.wants.is_empty() {
        assessment.hidden = Some(candidates.clone());
    }
}

/// An untested commit that branches off among the candidates, and so contains only some of them.
fn splitter_on_a_branch(graph: &Graph, candidates: &Spans, assessment: &Assessment) -> Option<Node> {
    let members: Vec<Node> = candidates.iter().collect();
    let contains_some = graph.descendants(&members);
    let parents: Spans = members
        .iter()
        .flat_map(|&member| graph.parents(member))
        .copied()
        .collect();
    let newest = candidates.without(&parents);
    let contains_newest: Vec<Vec<bool>> = newest.iter().map(|member| graph.descendants(&[member])).collect();
    let divides = |node: Node| contains_some[node as usize] && contains_newest.iter().any(|has| !has[node as usize]);
    let is_tested = |node: Node| assessment.tested.contains(&node) || assessment.findings.other_cause.contains(&node);
    (0..=graph.tip()).find(|&node| divides(node) && assessment.may_test(node) && !is_tested(node))
}
