//! Whether steps get code from the user's own checkout, which stays at today's commit.

use std::collections::BTreeSet;

use polysect_search::Node;

use crate::case::{Case, Observation};

/// A file there that was read at most commits, or at every step of the culprit or of a parent. An editor reads such
/// files too, but only now and then.
pub fn file_in_use(case: Case<'_>, culprit: Option<Node>) -> Option<&str> {
    let graph = case.range.graph();
    // At the newer end, the user's files are mostly the commit's own.
    let counts = |seen: &Observation| seen.node != graph.tip() && seen.outcome.fault().is_none();
    let steps: Vec<Observation> = case.ended_steps().filter(counts).collect();
    let commits = |steps: &[Observation]| BTreeSet::from_iter(steps.iter().map(|seen| seen.node)).len();
    let boundary = Vec::from_iter(
        culprit
            .iter()
            .flat_map(|&node| graph.parents(node).iter().copied().chain([node])),
    );

    let files = BTreeSet::from_iter(steps.iter().flat_map(|seen| &seen.outcome.read_elsewhere));
    let is_in_use = |file: &&String| {
        let (readers, others): (Vec<Observation>, Vec<_>) = steps
            .iter()
            .partition(|seen| seen.outcome.read_elsewhere.contains(file));
        // A step that reuses its build does not read what the build would.
        let is_always_read = |&node: &Node| {
            readers.iter().any(|seen| seen.node == node)
                && others.iter().all(|seen| seen.node != node || seen.outcome.reused_build)
        };
        2 * commits(&readers) > commits(&steps) || (readers.len() > 1 && boundary.iter().any(is_always_read))
    };
    files.into_iter().find(is_in_use).map(String::as_str)
}

#[test]
fn a_file_must_be_read_at_most_commits_or_always_at_the_boundary() {
    use crate::outcome::Outcome;
    use crate::scene::{Scene, pass};

    let reading = |file: &str| Outcome {
        read_elsewhere: vec![file.to_owned()],
        ..pass()
    };
    let in_use = |scene: &Scene, culprit| scene.read(|case, _| file_in_use(case, culprit).map(str::to_owned));
    let mut scene = Scene::line(10);
    scene
        .ran(1, pass())
        .ran(2, reading("a"))
        .ran(2, reading("a"))
        .ran(4, reading("b"));
    assert_eq!(in_use(&scene, Some(4)), None);
    assert_eq!(in_use(&scene, Some(3)).unwrap(), "a");
    assert_eq!(in_use(scene.ran(2, pass()), Some(3)), None);
    assert_eq!(
        in_use(scene.ran(5, reading("a")).ran(6, reading("a")), None).unwrap(),
        "a"
    );
}
