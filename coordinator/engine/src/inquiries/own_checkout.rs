//! Whether steps get code from the user's own checkout, which stays at today's commit.

use std::collections::{BTreeMap, BTreeSet};

use polysect_search::Node;

use crate::case::Case;

/// A file there that was read at most of the commits. An editor reads such files too, but only now and then.
pub fn file_in_use(case: Case<'_>) -> Option<&str> {
    let mut commits = BTreeSet::new();
    let mut readers = BTreeMap::<&str, BTreeSet<Node>>::new();
    // At the newer end, the user's files are mostly the commit's own.
    let older = case.ended_steps().filter(|seen| seen.node != case.range.graph().tip());
    for seen in older.filter(|seen| seen.outcome.fault().is_none()) {
        commits.insert(seen.node);
        for file in &seen.outcome.read_elsewhere {
            readers.entry(file).or_default().insert(seen.node);
        }
    }
    let (file, readers) = readers.into_iter().max_by_key(|(_, readers)| readers.len())?;
    (2 * readers.len() > commits.len()).then_some(file)
}

#[test]
fn a_file_must_be_read_at_most_commits() {
    use crate::outcome::Outcome;
    use crate::scene::{Scene, pass};

    let reading = |file: &str| Outcome {
        read_elsewhere: vec![file.to_owned()],
        ..pass()
    };
    let in_use = |scene: &Scene| scene.read(|case, _| file_in_use(case).map(str::to_owned));
    let mut scene = Scene::line(10);
    scene.ran(1, pass()).ran(2, reading("a")).ran(2, reading("a"));
    assert_eq!(in_use(scene.ran(3, reading("b"))), None);
    assert_eq!(in_use(scene.ran(4, reading("a")).ran(5, reading("a"))).unwrap(), "a");
}
