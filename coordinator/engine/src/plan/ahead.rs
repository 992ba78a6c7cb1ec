//! While a person judges one commit, the builds for either answer are made.

use polysect_search::{Node, Question};

use super::inventory::Inventory;
use super::shared;
use super::steps::{Openings, PlannedStep};
use crate::bisect::loaded::Bisect;
use crate::event::Work;
use crate::halt::{Halt, QuestionKind};
use crate::ids::LeaseId;
use crate::ledger::{Ledger, Step};

/// Two builds cover both answers.
const MOST_BUILDS: usize = 2;
const LEAST_BITS: f64 = 0.1;

pub fn is_wanted(bisect: &Bisect) -> bool {
    let halt = bisect.state().halted().map(|halted| &halted.halt);
    let asks = matches!(
        halt,
        Some(Halt::Question {
            kind: QuestionKind::ExitCode | QuestionKind::UnknownPicture,
            ..
        })
    );
    asks && bisect.active().spec().may_build_ahead()
}

pub(super) fn next_build(openings: &Openings) -> Option<PlannedStep> {
    // With no artifact the build stays in its checkout, so it is made where it can be tested.
    let builder = openings
        .builders()
        .find(|worker| openings.uses_artifacts || worker.tests)?;
    let node = next_commit(&openings.inventory)?;
    Some(openings.step(builder, Work::Build, &openings.inventory.case.request(node)))
}

/// An end, or else a commit that an answer may call for.
fn next_commit(inventory: &Inventory) -> Option<Node> {
    let case = inventory.case;
    let prepared: Vec<Node> = inventory
        .builds()
        .map(|build| build.node)
        .chain(inventory.built_ahead())
        .collect();
    let is_new = |node: Node| case.is_untried(node) && !prepared.contains(&node);
    let wanted = inventory
        .bisect
        .active()
        .assessment()
        .wants
        .iter()
        .map(|request| request.node);
    let end = wanted.filter(|&node| case.range.is_end(node)).find(|&end| is_new(end));
    if end.is_some() || prepared.len() >= MOST_BUILDS {
        return end;
    }
    let asked = inventory
        .bisect
        .active()
        .view
        .focus()
        .questions
        .iter()
        .map(|question| question.node);
    let expected: Vec<Node> = asked.chain(prepared.iter().copied()).collect();
    let cost = |node: Node| if is_new(node) { 1.0 } else { f64::INFINITY };
    let question = Question {
        cost: &cost,
        ..Question::beside(&expected)
    };
    let choice = shared::choose(inventory.bisect, &question)?;
    (choice.bits > LEAST_BITS).then_some(choice.node)
}

/// The steps that have left a build in their checkouts, for a test that is yet to come.
pub(super) fn prebuilds(ledger: &Ledger) -> impl Iterator<Item = &Step> {
    ledger
        .steps
        .iter()
        .filter(|step| step.built().is_some() && !ledger.spec.steps.has_artifacts())
}

/// Whether the checkout of a step that has just ended must stay as it is: for a person to see, or for its test.
pub fn must_hold(bisect: &Bisect, lease: LeaseId) -> bool {
    let ledger = &bisect.ledger;
    let Some(index) = ledger.steps.index_of(lease) else {
        return false;
    };
    let halted_at = bisect.state().halted().and_then(|halted| halted.place.commit.as_ref());
    bisect.active().view.focus().questions.has_step(index)
        || halted_at == Some(&ledger.steps[index].lease.commit)
        || prebuilds(ledger).any(|step| step.lease.id == lease)
}

/// The leases whose checkouts must still be held.
pub fn held(bisect: &Bisect) -> Vec<LeaseId> {
    let ledger = &bisect.ledger;
    let mut held: Vec<LeaseId> = bisect
        .active()
        .view
        .focus()
        .questions
        .iter()
        .map(|asked| ledger.steps[asked.index].lease.id)
        .collect();
    if prebuilds(ledger).next().is_some() {
        let useful = bisect
            .active()
            .case()
            .range
            .commits(Inventory::of(bisect).built_ahead());
        held.extend(
            prebuilds(ledger)
                .filter(|step| useful.contains(&step.lease.commit))
                .map(|step| step.lease.id),
        );
    }
    held
}
