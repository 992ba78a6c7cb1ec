//! The marks of a replayed log. People make mistakes, so they only say where to look first.

use polysect_search::{Evidence, Node, Side, Spans};

use crate::case::Case;

fn sides(case: Case) -> impl Iterator<Item = (Node, Side)> {
    let marks = case.spec.replayed.iter();
    marks.filter_map(move |(commit, mark)| Some((case.range.node(commit)?, case.spec.side(*mark))))
}

/// The commits that the marks leave. Empty if there are no marks.
pub fn left(case: Case) -> Spans {
    let evidence = Evidence {
        marks: sides(case).collect(),
        ..Evidence::default()
    };
    if evidence.marks.is_empty() {
        return Spans::default();
    }
    case.range.search.left(&evidence)
}

/// The commits whose marks do not fit the culprit.
pub fn mistaken(case: Case, culprit: Node) -> Vec<Node> {
    let has_culprit = |node: Node| case.range.graph().ancestors(node).contains(culprit);
    let mistaken = sides(case).filter(|&(node, side)| has_culprit(node) != (side == Side::New));
    mistaken.map(|(node, _)| node).collect()
}

#[test]
fn marks_leave_a_gap_and_a_culprit_outside_it_shows_the_mistake() {
    use crate::scene::Scene;
    use crate::spec::Mark;

    let commit = |node| Scene::line(10).range.commit(node);
    let scene = Scene::with_spec(10, |spec| {
        spec.replayed = vec![(commit(3), Mark::Good), (commit(6), Mark::Bad)]
    });
    assert_eq!(scene.read(|case, _| left(case)), (4..=6).collect());
    assert_eq!(scene.read(|case, _| mistaken(case, 2)), [3]);
    assert!(scene.read(|case, _| mistaken(case, 5)).is_empty());
}
