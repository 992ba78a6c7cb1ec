//! An outage: something outside the repository, such as a package server, makes every commit untestable for a while.
//!
//! A skip is surely its commit's own only if the commit has had it twice, and a step worked in between. An error that
//! a working commit has had is an outage's. Its other skips are withdrawn, and the search waits until it is over.

use super::guard::{Guard, Requests, Revision};
use super::skips::Skips;
use crate::case::{Case, Observation};
use crate::halt::{Halt, Halted};
use crate::ids::Time;
use crate::note::Note;
use crate::request::Request;
use crate::verdict::meaning::{Reason, Verdict};

/// After so many skips in a row with a new error, a commit that worked is run as a control.
const SKIPS_BEFORE_A_CONTROL: usize = 3;
/// Each failed control doubles the pause.
const FIRST_PAUSE_MS: u64 = 250;
const LONGEST_PAUSE_MS: u64 = 300_000;
const LONGEST_OUTAGE_MS: u64 = 4 * 3600 * 1000;

#[derive(Default)]
pub struct Outage {
    /// The places of the steps whose skips are withdrawn.
    withdrawn: Vec<usize>,
    /// The last line of the latest of them.
    message: String,
    control: Option<Request>,
    /// For errors that are not yet known to be a commit's own.
    checks: Vec<Request>,
    is_down: bool,
    halt: Option<Halted>,
}

impl Outage {
    pub fn new(case: Case) -> Self {
        let skips = Skips::of(case);
        let mut guard = Self::default();
        if skips.all.is_empty() || case.spec.deterministic {
            return guard;
        }
        for skip in skips.all.iter().filter(|skip| skips.is_withdrawn(skip)) {
            guard.withdrawn.push(skip.index);
            guard.message = skip.outcome.tail.lines().next_back().unwrap_or_default().to_owned();
        }
        guard.checks = skips.checks();

        let streak = skips.streak();
        let failed_controls: Vec<&Observation> =
            streak.iter().filter(|skip| skips.is_at_working_commit(skip)).collect();
        let (Some(first), Some(last)) = (failed_controls.first(), failed_controls.last()) else {
            guard.control = skips
                .control()
                .filter(|_| skips.in_doubt(&streak) >= SKIPS_BEFORE_A_CONTROL);
            return guard;
        };
        let lasted = last.step.ended.saturating_sub(first.step.started);
        guard.is_down = true;
        guard.halt = (lasted >= LONGEST_OUTAGE_MS).then(|| Halt::Outage(lasted).at(last.step.place()));
        guard.control = skips.control().map(|control| Request {
            not_before: last.step.ended + pause(failed_controls.len()),
            ..control
        });
        guard
    }
}

fn pause(failed_controls: usize) -> Time {
    (FIRST_PAUSE_MS << (failed_controls - 1).min(20)).min(LONGEST_PAUSE_MS)
}

impl Guard for Outage {
    fn revisions(&self, _: Case) -> Vec<Revision> {
        let withdraw = |&index: &usize| Revision::Replace(index, Verdict::None.because(Reason::Outage));
        self.withdrawn.iter().map(withdraw).collect()
    }

    fn requests(&self, _: Case) -> Requests {
        Requests {
            blocking: Vec::from_iter(self.control.clone()),
            before_giving_up: self.checks.clone(),
            halt: self.halt.clone(),
            ..Requests::default()
        }
    }

    fn notes(&self) -> Vec<Note> {
        let note = Note::Outage {
            message: self.message.clone(),
            is_over: !self.is_down,
        };
        Vec::from_iter((!self.withdrawn.is_empty()).then_some(note))
    }
}

#[cfg(test)]
mod tests {
    use polysect_search::Node;

    use super::*;
    use crate::outcome::Outcome;
    use crate::scene::{Scene, build_error, pass};

    fn nodes(requests: &[Request]) -> Vec<Node> {
        requests.iter().map(|request| request.node).collect()
    }

    #[test]
    fn an_error_is_a_commits_own_once_it_returns_after_a_step_has_worked() {
        let mut scene = Scene::line(20);
        let checks = |scene: &Scene| nodes(&scene.guarded().requests.before_giving_up);
        assert_eq!(
            checks(scene.ran(1, pass()).ran(5, build_error(7)).ran(5, build_error(7))),
            [1]
        );
        assert_eq!(checks(scene.ran(1, pass())), [5]);
        assert_eq!(checks(scene.ran(5, build_error(7))), []);
        assert_eq!(scene.verdicts()[1], Verdict::Skip);
    }

    #[test]
    fn a_failed_control_withdraws_the_skips_and_each_one_doubles_the_pause() {
        let mut scene = Scene::line(20);
        scene.ran(1, pass()).ran(5, build_error(7)).ran(6, build_error(7));
        assert_eq!(scene.guarded().requests.blocking, []);
        assert_eq!(nodes(&scene.ran(7, build_error(7)).guarded().requests.blocking), [1]);

        let mut pause = || {
            let not_before = scene.ran(1, build_error(7)).guarded().requests.blocking[0].not_before;
            not_before - scene.ledger.steps.last().unwrap().ended
        };
        assert_eq!([pause(), pause(), pause()], [250, 500, 1000]);
        assert_eq!(scene.verdicts()[1..], [Verdict::None; 6]);
        assert_eq!(scene.ran(1, pass()).guarded().requests.blocking, []);
    }

    #[test]
    fn an_outage_that_is_over_is_shown_by_the_commit_that_now_works() {
        let mut scene = Scene::line(20);
        scene
            .ran(5, build_error(7))
            .ran(6, build_error(7))
            .ran(9, build_error(8))
            .ran(5, pass());
        assert_eq!(scene.verdicts()[..3], [Verdict::None, Verdict::None, Verdict::Skip]);
    }

    #[test]
    fn an_incremental_build_shows_neither_that_a_commit_works_nor_that_an_outage_is_over() {
        let incremental = || Outcome { leftovers: 1, ..pass() };
        let mut scene = Scene::line(20);
        scene
            .ran(1, pass())
            .ran(5, incremental())
            .ran(5, build_error(7))
            .ran(2, incremental())
            .ran(5, build_error(7));
        assert_eq!(scene.verdicts()[2], Verdict::Skip);
        assert_eq!(nodes(&scene.guarded().requests.before_giving_up), [1]);
    }

    #[test]
    fn a_commit_that_has_stopped_working_while_others_work_is_given_up_at_the_third_skip() {
        let mut scene = Scene::line(20);
        scene.ran(5, pass());
        let mut verdict = || *scene.ran(1, pass()).ran(5, build_error(7)).verdicts().last().unwrap();
        assert_eq!(
            [verdict(), verdict(), verdict()],
            [Verdict::None, Verdict::None, Verdict::Skip]
        );
    }
}
