//! Judges each picture by those of the two ends. One that is like neither is a question, never a guess.

use polysect_search::Node;

use super::guard::{Guard, Requests, Revision};
use crate::case::{Case, Observation};
use crate::halt::QuestionKind;
use crate::outcome::Picture;
use crate::spec::Mark;
use crate::verdict::meaning::{Likeness, Reason, Verdict};
use crate::verdict::pictures::Reference;

/// Two runs of an end show its noise.
const RUNS_OF_EACH_END: usize = 2;

pub struct UnknownPictures {
    /// The good end and the bad one. None without `--compare-image`.
    ends: Option<[Node; 2]>,
    runs_of_each_end: usize,
}

/// What pictures are compared with.
struct Known<'a> {
    good: Reference<'a>,
    bad: Reference<'a>,
    marked: Vec<(&'a Picture, Mark)>,
}

impl UnknownPictures {
    pub fn new(case: Case) -> Self {
        let spec = case.spec;
        let good_end = spec.good.first().and_then(|commit| case.range.node(commit));
        Self {
            ends: if spec.steps.picture.is_empty() {
                None
            } else {
                good_end.map(|good| [good, case.bad_end()])
            },
            runs_of_each_end: if spec.deterministic || spec.is_check() {
                1
            } else {
                RUNS_OF_EACH_END
            },
        }
    }

    fn pictures_at<'a>(&self, case: Case<'a>, node: Node) -> Vec<&'a Picture> {
        let mut runs: Vec<Observation> = case.at(node).collect();
        // A stale build must not set the standard once there is a clean one.
        runs.sort_by_key(|seen| !seen.is_clean());
        runs.iter()
            .filter_map(|seen| seen.outcome.picture.as_ref())
            .take(self.runs_of_each_end)
            .collect()
    }

    fn ends_to_run(&self, case: Case) -> Vec<Node> {
        let lacks_runs = |&end: &Node| {
            let is_untestable = case.at(end).any(|seen| seen.verdict.is_untestable());
            !is_untestable && self.pictures_at(case, end).len() < self.runs_of_each_end
        };
        self.ends.into_iter().flatten().filter(lacks_runs).collect()
    }

    fn known<'a>(&self, case: Case<'a>) -> Option<Known<'a>> {
        let [good, bad] = self.ends?.map(|end| self.pictures_at(case, end));
        let marks = case.judged.marks.iter();
        let marked = marks.filter_map(|(&node, &mark)| Some((*self.pictures_at(case, node).first()?, mark?)));
        Some(Known {
            good: Reference::new(&good, &bad)?,
            bad: Reference::new(&bad, &good)?,
            marked: marked.collect(),
        })
    }
}

impl Known<'_> {
    fn likeness(&self, picture: &Picture) -> Likeness {
        if self.good.is_like(picture) {
            return Likeness::End(Mark::Good);
        }
        if self.bad.is_like(picture) {
            return Likeness::End(Mark::Bad);
        }
        let is_like_marked = |wanted: Mark| {
            self.marked
                .iter()
                .any(|(other, mark)| *mark == wanted && self.good.are_alike(picture, other))
        };
        match (is_like_marked(Mark::Good), is_like_marked(Mark::Bad)) {
            (true, false) => Likeness::Marked(Mark::Good),
            (false, true) => Likeness::Marked(Mark::Bad),
            _ => Likeness::Neither,
        }
    }
}

impl Guard for UnknownPictures {
    fn revisions(&self, case: Case) -> Vec<Revision> {
        if self.ends.is_none() || !self.ends_to_run(case).is_empty() {
            return Vec::new();
        }
        let known = self.known(case);
        let judge = |seen: Observation| {
            let picture = seen.outcome.picture.as_ref()?;
            let likeness = known
                .as_ref()
                .map_or(Likeness::Neither, |known| known.likeness(picture));
            let verdict = match likeness {
                Likeness::End(mark) | Likeness::Marked(mark) => Verdict::Mark(mark),
                Likeness::Neither => Verdict::Question(QuestionKind::UnknownPicture),
            };
            Some(Revision::Replace(
                seen.index,
                verdict.because(Reason::Picture(likeness)),
            ))
        };
        case.ended_steps()
            .filter(|seen| seen.verdict == Verdict::Waiting)
            .filter_map(judge)
            .collect()
    }

    fn requests(&self, case: Case) -> Requests {
        let first = self
            .ends_to_run(case)
            .into_iter()
            .map(|end| case.request(end))
            .collect();
        Requests {
            first,
            ..Requests::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::Outcome;
    use crate::scene::{Scene, pass};

    fn drew(level: u16) -> Outcome {
        let picture = Picture {
            width: 4,
            height: 4,
            columns: 4,
            cells: vec![[level << 8; 4]; 16],
        };
        Outcome {
            picture: Some(picture),
            ..pass()
        }
    }

    #[test]
    fn pictures_wait_for_two_of_each_end_and_a_third_kind_is_a_question() {
        let mut scene = Scene::with_spec(8, |spec| spec.steps.picture = "out.png".into());
        let (good, bad) = (scene.good_end(), scene.bad_end());
        scene
            .ran(2, drew(10))
            .ran(5, drew(200))
            .ran(4, drew(90))
            .ran(3, drew(90));
        scene.ran(good, drew(10)).ran(good, drew(10)).ran(bad, drew(200));
        assert_eq!(scene.verdicts()[..4], [Verdict::Waiting; 4]);
        assert_eq!(
            scene.guarded().requests.first,
            [crate::request::Request::once(bad, Vec::new())]
        );

        scene.ran(bad, drew(200));
        let asks = Verdict::Question(QuestionKind::UnknownPicture);
        assert_eq!(scene.verdicts()[..4], [Verdict::GOOD, Verdict::BAD, asks, asks]);

        scene.mark(4, Mark::Good);
        assert_eq!(scene.verdicts()[3], Verdict::GOOD);
    }
}
