//! The commits that get a pick for which the user named no break.

use polysect_search::{Node, Spans};

use super::range::Range;
use crate::ledger::{Ledger, Step};
use crate::spec::Overlay;

/// Those that failed to build without the pick. Their descendants probably would too, so they get it untried.
/// That does not hold where the pick suits the older commits.
pub fn commits(ledger: &Ledger, range: &Range, pick: &Overlay) -> Spans {
    let is_unpicked =
        |step: &&Step| step.lease.build_key == range.build_key(ledger) && !step.lease.overlays.contains(pick);
    let mut failed = Vec::new();
    let mut built = Vec::new();
    for step in ledger.steps.iter().filter(is_unpicked) {
        let (Some(node), Some(outcome)) = (range.node(&step.lease.commit), &step.outcome) else {
            continue;
        };
        let fails_otherwise = range
            .inner
            .as_ref()
            .is_some_and(|inner| inner.reference.fails_otherwise(step));
        if outcome.failed_to_build() || fails_otherwise {
            failed.push(node);
        } else if outcome.is_tested() {
            built.push(node);
        }
    }
    if range.goes_back() {
        return Spans::from_iter(failed).without(&built.into_iter().collect());
    }
    let after_a_failure = range.graph().descendants(&failed).into_iter().zip(0 as Node..);
    let after_a_failure: Spans = after_a_failure.filter_map(|(is, node)| is.then_some(node)).collect();
    after_a_failure.without(&built.into_iter().collect())
}

#[test]
fn a_pick_goes_to_a_failed_commit_and_to_later_ones_unless_they_have_built() {
    use crate::scene::{Scene, build_error, pass};

    let pick = Overlay {
        kind: crate::spec::OverlayKind::Pick,
        content: "fix".into(),
        name: "a pick".into(),
    };
    let picked = |scene: &Scene| -> Vec<Node> { commits(&scene.ledger, &scene.range, &pick).iter().collect() };
    let mut scene = Scene::line(8);
    assert_eq!(picked(scene.ran(6, pass())), []);
    assert_eq!(picked(scene.ran(4, build_error(1))), [4, 5, 7]);
}
