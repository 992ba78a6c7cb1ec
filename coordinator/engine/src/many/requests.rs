//! The runs that all open trails need, as one list.

use polysect_search::Node;

use super::trail::{Standing, Trail};
use crate::bisect::target::Target;
use crate::case::Case;
use crate::request::Request;

/// The commit of the latest step. With one slot, that is the one that is built.
fn built(steps: Case) -> Option<Node> {
    steps.range.node(&steps.ledger.steps.last()?.lease.commit)
}

/// A target that can go on from the latest build comes first.
pub fn of_targets(steps: Case, targets: &[&Target]) -> Vec<Request> {
    let built = built(steps);
    let goes_on =
        |request: &Request| Some(request.node) == built || request.after.is_some_and(|after| Some(after) == built);
    let mut targets = targets.to_vec();
    targets.sort_by_key(|target| !target.conclusion.requests.first().is_some_and(goes_on));
    targets
        .into_iter()
        .flat_map(|target| own_requests(steps, target))
        .collect()
}

/// The planner knows only what the target in focus distrusts, so each request says that for itself.
fn own_requests(steps: Case, target: &Target) -> impl Iterator<Item = Request> {
    let findings = &target.assessment.findings;
    target.conclusion.requests.iter().cloned().map(move |mut request| {
        request.clean |= findings.clean_only;
        if request.on.is_empty() && !findings.doubted.is_empty() {
            let testers = steps.roster.testers.iter().copied();
            request.on = testers.filter(|worker| !findings.doubted.contains(worker)).collect();
        }
        request
    })
}

/// One request for each end. Runs that must be alone hold up all others, so they wait until `is_idle` and no other
/// run at an end is needed.
pub fn at_gates(steps: Case, trails: &[Trail], is_idle: bool) -> Vec<Request> {
    let mut requests: Vec<Request> = Vec::new();
    for trail in trails {
        let Standing::AtGate(own) = &trail.standing else {
            continue;
        };
        for request in own {
            let is_alike = |other: &&mut Request| other.node == request.node && other.alone == request.alone;
            match requests.iter_mut().find(is_alike) {
                Some(other) => other.times = other.times.max(request.times),
                None => requests.push(request.clone()),
            }
        }
    }
    let may_be_alone = is_idle && requests.iter().all(|request| request.alone);
    requests.retain(|request| may_be_alone || !request.alone);
    requests.sort_by_key(|request| Some(request.node) != built(steps));
    requests
}
