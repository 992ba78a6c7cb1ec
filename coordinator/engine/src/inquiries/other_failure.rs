//! An answer that rests on another failure than the bad end's. That may be an older breakage that was mended, or the
//! same one in other words. So this bisects for the commit where the failure changes: a pass on the way shows the
//! former, and two failing neighbours the latter.

use polysect_search::{Node, Spans};

use super::progress::Progress;
use super::witness::{Testimony, Witnesses};
use crate::case::Case;
use crate::spec::Mark;
use crate::verdict::failures::Failures;
use crate::verdict::meaning::Verdict;

/// Limits, in case every commit words its failure differently, or many cannot be tested.
const MOST_CHANGES: usize = 3;
const MOST_SKIPS: usize = 8;

#[derive(Debug, PartialEq)]
pub enum Likeness {
    Same,
    /// The failure changes at this commit, and no commit passes before that.
    Reworded(Node),
    /// This commit, between the answer and the bad end, keeps passing.
    Mended(Node),
}

pub struct OtherFailure<'a> {
    case: Case<'a>,
    witnesses: Witnesses<'a>,
    failures: Failures<'a>,
}

impl<'a> OtherFailure<'a> {
    pub fn new(witnesses: Witnesses<'a>) -> Self {
        let case = witnesses.case;
        Self {
            case,
            witnesses,
            failures: Failures::of(case),
        }
    }

    pub fn advance(&self, culprit: Node) -> Progress<Likeness> {
        let Some(bad_end) = self.failures.at(self.case.bad_end()) else {
            return Progress::Done(Likeness::Same);
        };
        let is_other = |&node: &Node| self.failures.at(node).is_some_and(|own| !own.is_part_of(&bad_end));
        let Some(start) = self.failing_side(culprit).into_iter().find(is_other) else {
            return Progress::Done(Likeness::Same);
        };

        let path = self.path_to_bad_end(start);
        let mut from = 0;
        let mut likeness = Likeness::Same;
        for _ in 0..MOST_CHANGES {
            match self.next_change(&path[from..]) {
                Progress::Done(Likeness::Reworded(node)) => {
                    likeness = Likeness::Reworded(node);
                    from += path[from..].iter().take_while(|&&other| other != node).count();
                }
                Progress::Done(Likeness::Same) => break,
                progress => return progress,
            }
            if !is_other(&path[from]) {
                break;
            }
        }
        Progress::Done(likeness)
    }

    /// The commits at the boundary that fail.
    fn failing_side(&self, culprit: Node) -> Vec<Node> {
        if self.case.spec.find_fix {
            self.case.range.graph().parents(culprit).to_vec()
        } else {
            vec![culprit]
        }
    }

    /// From `start` to the bad end, each commit next to the one before. It is only `start` if there is no such path.
    fn path_to_bad_end(&self, start: Node) -> Vec<Node> {
        let graph = self.case.range.graph();
        let find_fix = self.case.spec.find_fix;
        let (older, newer) = if find_fix {
            (self.case.bad_end(), start)
        } else {
            (start, self.case.bad_end())
        };
        let has_older = graph.descendants(&[older]);
        let parent = |&node: &Node| {
            graph
                .parents(node)
                .iter()
                .copied()
                .find(|&parent| has_older[parent as usize])
        };
        let mut path: Vec<Node> = std::iter::successors(Some(newer), parent).collect();
        if !find_fix {
            path.reverse();
        }
        path
    }

    /// The first commit on the path that fails in another way than the path's start.
    fn next_change(&self, path: &[Node]) -> Progress<Likeness> {
        let case = self.case;
        let own = self.failures.at(path[0]).expect("the path starts at a failure");
        let failures = case.observations().filter(|seen| seen.verdict == Verdict::BAD);
        let failed: Spans = failures.map(|seen| seen.node).collect();
        let differs =
            |&node: &Node| failed.contains(node) && self.failures.at(node).is_some_and(|other| !own.is_part_of(&other));
        let Some(after) = path.iter().position(differs) else {
            return Progress::Done(Likeness::Same);
        };
        let before = path[..after]
            .iter()
            .rposition(|&node| failed.contains(node))
            .unwrap_or(0);
        let between = &path[before + 1..after];

        let tried: Spans = case.observations().map(|seen| seen.node).collect();
        let mut skips = 0;
        for &node in between.iter().filter(|&&node| tried.contains(node)) {
            match self.witnesses.hear(node, case.spec.side(Mark::Bad)) {
                Progress::Done(Testimony::Agrees | Testimony::Untestable) => skips += 1,
                progress => return progress.map(|_| Likeness::Mended(node)),
            }
        }
        let open = (0..between.len()).filter(|&place| !tried.contains(between[place]) && case.may_test(between[place]));
        let open: Vec<usize> = open.collect();
        // Untestable commits come in stretches, so after a skip the next try is at another fraction of the way.
        let fraction = (0.5 + 0.382 * skips as f64).fract();
        match open.get((fraction * open.len() as f64) as usize) {
            Some(&place) if skips < MOST_SKIPS => Progress::Needs(vec![case.request(between[place])]),
            _ => Progress::Done(Likeness::Reworded(path[after])),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::Outcome;
    use crate::scene::{Scene, failure_saying, pass};

    /// Commit 10 of 100 is blamed. Also returns the runs that the inquiry made.
    fn inquire(run: impl Fn(Node) -> Outcome) -> (Likeness, usize) {
        let mut scene = Scene::with_spec(100, |spec| spec.deterministic = true);
        scene.ran(99, run(99)).ran(9, pass()).ran(10, run(10));
        for runs in 0.. {
            match scene.read(|case, assessment| {
                OtherFailure::new(Witnesses {
                    case,
                    assessment,
                    skip_checks: &[],
                })
                .advance(10)
            }) {
                Progress::Needs(requests) => scene.serve(&requests[0], run(requests[0].node)),
                Progress::Done(likeness) => return (likeness, runs),
                Progress::LooksUp(lookup) => panic!("{lookup:?}"),
            };
        }
        unreachable!()
    }

    #[test]
    fn the_same_failure_takes_no_run() {
        assert_eq!(
            inquire(|node| failure_saying(&format!("error at line {node}"))),
            (Likeness::Same, 0)
        );
    }

    #[test]
    fn two_failing_neighbours_show_a_rewording() {
        let (likeness, runs) = inquire(|node| failure_saying(if node < 70 { "bad sum" } else { "checksum differs" }));
        assert!(
            likeness == Likeness::Reworded(70) && runs <= 7,
            "{likeness:?} in {runs}"
        );
    }

    #[test]
    fn a_single_pass_is_found_even_behind_a_rewording() {
        let run = |node| match node {
            ..30 => failure_saying("no module"),
            30..80 => failure_saying("module not found"),
            80 => pass(),
            _ => failure_saying("checksum differs"),
        };
        assert_eq!(inquire(run).0, Likeness::Mended(80));
    }
}
