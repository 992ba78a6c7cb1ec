//! The commits whose builds are fetched. Such a build counts as an overlay, since it may differ from one from source.

use polysect_search::{Node, Role, Side, Spans};

use super::range::Range;
use crate::ledger::{Ledger, Step};
use crate::outcome::{End, Outcome, Phase};
use crate::spec::{Mark, Overlay, OverlayKind, Spec};

pub fn overlay(spec: &Spec) -> Overlay {
    Overlay {
        kind: OverlayKind::Prebuilt,
        content: polysect_text::key([&spec.steps.fetch]),
        name: "a ready-made build".to_owned(),
    }
}

pub fn is_distrusted(ledger: &Ledger) -> bool {
    !ledger.spec.is_prebuilt_only() && ledger.decisions.distrusted.contains(&overlay(&ledger.spec).content)
}

/// A commit whose fetch has only ever failed is built from source instead. With no build command, it is skipped.
pub fn usable(ledger: &Ledger, range: &Range) -> Spans {
    if range.prebuilt.is_empty() || ledger.spec.is_prebuilt_only() {
        return range.prebuilt.clone();
    }
    if is_distrusted(ledger) {
        return Spans::default();
    }
    let overlay = overlay(&ledger.spec);
    let commits_where = |holds: fn(&Outcome) -> bool| {
        let is_such = |step: &&Step| step.lease.overlays.contains(&overlay) && step.outcome.as_ref().is_some_and(holds);
        range.nodes(ledger.steps.iter().filter(is_such).map(|step| &step.lease.commit))
    };
    let fetched = commits_where(|outcome| outcome.phase > Phase::Build || outcome.succeeded());
    let failed = commits_where(|outcome| {
        outcome.phase == Phase::Build && !matches!(outcome.end, End::Exit(0 | 255) | End::Fault(_))
    });
    range.prebuilt.without(&failed.without(&fetched))
}

/// The ends that nothing can build, each with the mark that the user gave it by naming it.
pub fn vouched_ends<'a>(spec: &'a Spec, range: &'a Range) -> impl Iterator<Item = (Node, Mark)> + 'a {
    let graph = range.graph();
    let older = graph.ends().filter(|(_, role)| *role == Role::End);
    let ends = older.map(|(end, _)| (end, Side::Old)).chain([(graph.tip(), Side::New)]);
    ends.filter(|&(end, _)| spec.is_prebuilt_only() && !range.prebuilt.contains(end))
        .map(|(end, side)| (end, spec.mark(side)))
}

#[test]
fn a_commit_is_built_from_source_once_its_fetch_has_failed_unless_it_has_also_worked() {
    use crate::scene::{Scene, build_error, pass};

    let mut scene = Scene::with_spec(8, |spec| {
        (spec.steps.build, spec.steps.fetch) = ("make".into(), "fetch".into());
    });
    scene.range.prebuilt = [2, 4, 6].into_iter().collect();
    scene.ran(2, pass()).ran(2, build_error(1)).ran(4, build_error(1));
    assert_eq!(Vec::from_iter(usable(&scene.ledger, &scene.range).iter()), [2, 6]);
}
