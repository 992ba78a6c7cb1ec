//! Stacks of repairs. A repair that is only there to make another one apply is of no use without that one.

use polysect_search::Spans;

use super::range::Range;
use crate::event::Amendment;
use crate::ledger::{Ledger, Step};
use crate::outcome::Phase;
use crate::spec::Overlay;

/// Each stack of several repairs, with the commits where it does not apply as a whole.
pub fn refused<'a>(ledger: &'a Ledger, range: &Range) -> Vec<(Vec<&'a Overlay>, Spans)> {
    let mut stacks: Vec<Vec<&Amendment>> = Vec::new();
    for repair in &ledger.decisions.amendments {
        let carries = |stack: &&mut Vec<&Amendment>| stack.iter().any(|above| makes_apply(repair, above, ledger));
        match stacks.iter_mut().find(carries) {
            Some(stack) => stack.push(repair),
            None => stacks.push(vec![repair]),
        }
    }
    stacks.retain(|stack| stack.len() > 1);

    let with_refusals = |stack: Vec<&'a Amendment>| {
        let overlays: Vec<&Overlay> = stack.iter().map(|repair| &repair.overlay).collect();
        let refuses_it = |step: &&Step| {
            let lease = &step.lease;
            let is_given = |repair: &&Amendment| {
                lease.overlays.contains(&repair.overlay) == repair.commits.contains(&lease.commit)
            };
            refusal(step).is_some_and(|failed| overlays.contains(&failed)) && stack.iter().all(is_given)
        };
        let commits = range.nodes(ledger.steps.iter().filter(refuses_it).map(|step| &step.lease.commit));
        (overlays, commits)
    };
    stacks.into_iter().map(with_refusals).collect()
}

fn refusal(step: &Step) -> Option<&Overlay> {
    step.outcome.as_ref()?.failed_overlay.as_ref()
}

/// Whether the commit that `below` was cut for refused `above`, and took it on top of `below`.
fn makes_apply(below: &Amendment, above: &Amendment, ledger: &Ledger) -> bool {
    let steps = || {
        ledger
            .steps
            .iter()
            .filter(|step| Some(&step.lease.commit) == below.parent.as_ref())
    };
    let took_both = |step: &Step| {
        let has_both = [below, above]
            .iter()
            .all(|repair| step.lease.overlays.contains(&repair.overlay));
        has_both
            && step
                .outcome
                .as_ref()
                .is_some_and(|outcome| outcome.phase > Phase::Patch)
    };
    steps().any(|step| refusal(step) == Some(&above.overlay)) && steps().any(took_both)
}
