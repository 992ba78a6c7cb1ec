//! The running steps whose results can no longer matter.

use polysect_search::Node;

use super::inventory::{Awaited, Inventory, SPENT_BITS};
use super::shared;
use crate::bisect::loaded::Bisect;
use crate::bisect::pace::Timing;
use crate::event::Work;
use crate::ids::{LeaseId, Time};
use crate::ledger::Step;
use crate::state::State;

#[derive(Default)]
pub struct Unwanted {
    pub to_cancel: Vec<LeaseId>,
    /// When the first of the spared steps is overdue.
    pub look_again: Option<Time>,
}

/// Spares the steps that are about to end. They are paid for, and their results help to rule out flakiness. Without
/// them, the answer often takes another round.
pub fn steps(bisect: &Bisect, now: Time) -> Unwanted {
    let mut awaited: Vec<&Step> = bisect.ledger.steps.iter().filter(|step| step.is_awaited()).collect();
    let mut unwanted = Unwanted::default();
    if awaited.is_empty() {
        return unwanted;
    }
    let wanted = wanted(bisect, now);
    awaited.retain(|step| !wanted.contains(&step.lease.id));

    let may_spare = bisect.is_running() && !bisect.active().spec().deterministic;
    let timing = Timing::of(&bisect.ledger, Work::Both);
    for step in awaited {
        match timing.about_to_end(step, now) {
            Some(overdue) if may_spare && !bisect.active().case().is_retired(step) => {
                unwanted.look_again = Some(unwanted.look_again.map_or(overdue, |other| other.min(overdue)));
            }
            _ => unwanted.to_cancel.push(step.lease.id),
        }
    }
    unwanted
}

fn wanted(bisect: &Bisect, now: Time) -> Vec<LeaseId> {
    let inventory = Inventory::of(bisect);
    let conclusion = &bisect.active().view.conclusion;
    let mut wanted: Vec<&Step> = Vec::new();
    match conclusion.state {
        State::Running => {
            wanted.extend(
                conclusion
                    .all_requests()
                    .flat_map(|request| inventory.steps_for(request)),
            );
            if conclusion.exploring {
                wanted.extend(useful_tests(&inventory, now));
                wanted.extend(useful_builds(&inventory));
            }
        }
        State::Halted(_) => wanted.extend(inventory.awaited.iter().map(|awaited| awaited.step)),
        _ => {}
    }
    wanted.iter().map(|step| step.lease.id).collect()
}

fn useful_tests<'a>(inventory: &Inventory<'a>, now: Time) -> Vec<&'a Step> {
    let tests: Vec<Awaited> = inventory.tests().collect();
    if tests.is_empty() {
        return Vec::new();
    }
    let [in_checkout, of_artifact] = [Work::Both, Work::Test].map(|work| Timing::of(inventory.case.ledger, work));
    let with_share_left = |test: &Awaited| {
        let timing = if test.step.lease.work == Work::Both {
            &in_checkout
        } else {
            &of_artifact
        };
        (test.node, timing.share_left(test.step, now))
    };
    let running: Vec<(Node, f64)> = tests.iter().map(with_share_left).collect();
    let pointless = shared::pointless(inventory.bisect, &running);
    tests
        .iter()
        .zip(pointless)
        .filter(|(_, pointless)| !pointless)
        .map(|(test, _)| test.step)
        .collect()
}

fn useful_builds<'a>(inventory: &Inventory<'a>) -> Vec<&'a Step> {
    let builds: Vec<Awaited> = inventory.builds().collect();
    if builds.is_empty() {
        return Vec::new();
    }
    let nodes: Vec<Node> = builds.iter().map(|build| build.node).collect();
    let bits = shared::bits(inventory.bisect, &nodes);
    // With nothing else under way, a build may be the one that a tester is waiting for.
    let has_other_work = bits.iter().any(|&bits| bits >= SPENT_BITS)
        || inventory.tests().next().is_some()
        || !inventory.bisect.active().view.conclusion.requests.is_empty();
    let useful = builds
        .iter()
        .zip(bits)
        .filter(|&(_, bits)| bits >= SPENT_BITS || !has_other_work);
    useful.map(|(build, _)| build.step).collect()
}
