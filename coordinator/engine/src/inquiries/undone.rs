//! A change that was reverted and landed again. If a later commit undoes the culprit's lines, that commit is tested.
//! A pass there moves the search on to the landing that lasts.

use polysect_search::{Node, Side};

use super::lookups::{LookedUp, Lookup, Lookups};
use super::progress::Progress;
use super::witness::{Testimony, Witnesses};

/// A revert follows its change soon, and reading a long history would take as long as many runs.
const MOST_COMMITS_READ: usize = 2000;
/// If a revert cannot be tested, the commits right after it stand in.
const MOST_TRIES: usize = 4;

/// Done with a later commit that undoes the culprit and keeps contradicting it, if there is one.
pub fn advance(witnesses: Witnesses, lookups: &Lookups, culprit: Node) -> Progress<Option<Node>> {
    let range = witnesses.case.range;
    let has_culprit = range.graph().descendants(&[culprit]);
    let later = (culprit + 1..range.graph().tip()).filter(|&node| has_culprit[node as usize]);
    let later = range.commits(later.take(MOST_COMMITS_READ));
    if later.is_empty() {
        return Progress::Done(None);
    }
    let lookup = Lookup::Undoing {
        commit: range.commit(culprit),
        later,
    };
    let undoing = match lookups.get(&lookup) {
        None => return Progress::LooksUp(lookup),
        Some(LookedUp::Commits(commits)) => commits,
        Some(_) => return Progress::Done(None),
    };
    for revert in undoing.iter().filter_map(|commit| range.node(commit)) {
        let child = |&node: &Node| range.graph().parents(node + 1).contains(&node).then_some(node + 1);
        for node in std::iter::successors(Some(revert), child).take(MOST_TRIES) {
            match witnesses.hear(node, Side::New) {
                Progress::Done(Testimony::Agrees) => break,
                Progress::Done(Testimony::Untestable) => {}
                progress => return progress.map(|_| Some(node)),
            }
        }
    }
    Progress::Done(None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scene::{Scene, build_error, fail, pass};

    /// Commit 3 is blamed, and commit 6 undoes it.
    fn progress(scene: &Scene) -> Progress<Option<Node>> {
        scene.read(|case, assessment| {
            let skip_checks = &scene.guarded().requests.before_giving_up;
            let witnesses = Witnesses {
                case,
                assessment,
                skip_checks,
            };
            let Progress::LooksUp(lookup) = advance(witnesses, &Lookups::new(), 3) else {
                panic!("the history must be read first");
            };
            let answer = LookedUp::Commits(vec![case.range.commit(6)]);
            advance(witnesses, &[(lookup, answer)].into(), 3)
        })
    }

    #[test]
    fn the_commit_that_undoes_the_culprit_is_run_until_it_fails_or_has_passed_often() {
        let mut scene = Scene::line(10);
        let request = scene.read(|case, _| case.request(6));
        assert_eq!(progress(&scene), Progress::Needs(vec![request.clone()]));
        assert_eq!(progress(scene.ran(6, pass())), Progress::Needs(vec![request]));
        for _ in 0..40 {
            scene.ran(9, fail()).ran(6, pass());
        }
        assert_eq!(progress(&scene), Progress::Done(Some(6)));
        assert_eq!(progress(scene.ran(6, fail())), Progress::Done(None));
    }

    #[test]
    fn a_skip_at_that_commit_is_checked_before_its_child_stands_in() {
        let mut scene = Scene::line(10);
        let next = |scene: &Scene| match progress(scene) {
            Progress::Needs(requests) => requests[0].node,
            other => panic!("{other:?}"),
        };
        assert_eq!(next(scene.ran(6, build_error(1)).ran(9, fail())), 6);
        assert_eq!(next(scene.ran(6, build_error(1))), 7);
    }
}
