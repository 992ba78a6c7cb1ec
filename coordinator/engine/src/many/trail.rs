//! A trail: the search for one group of tests, and with `--all` the searches for its further causes.

use std::sync::Arc;

use polysect_search::Node;

use super::no_culprit::NoCulprit;
use crate::bisect::conclusion::Conclusion;
use crate::bisect::target::{Aim, Common, Target};
use crate::case::Case;
use crate::guards::list::{self, Guarded};
use crate::halt::{Budget, Halt};
use crate::inquiries::revert::{self, RevertResult};
use crate::note::{Note, Unfinished};
use crate::request::Request;
use crate::state::State;
use crate::suite::groups::Group;
use crate::suite::order::{self, Check};
use crate::verdict::failures::Failures;
use crate::verdict::judged::Judged;

const MOST_CAUSES: usize = 8;

pub struct Trail {
    /// It has no tests if the test is no suite, or if none has failed yet.
    pub group: Group,
    /// The proved culprits in the order of finding, each with its search.
    pub found: Vec<(Node, Arc<Target>)>,
    pub standing: Standing,
    pub notes: Vec<Note>,
    /// The commits whose next run is to be one of the whole suite.
    whole_at: Vec<Node>,
}

pub enum Standing {
    /// It needs these runs at the ends before it is searched.
    AtGate(Vec<Request>),
    Open(Arc<Target>),
    /// Once no other trail is open, the bisect takes this target's state.
    Stopped(Arc<Target>),
    NoCulprit(NoCulprit, Option<Arc<Target>>),
    Done,
}

impl Trail {
    pub fn new(group: Group, standing: Standing) -> Self {
        Self {
            group,
            found: Vec::new(),
            standing,
            notes: Vec::new(),
            whole_at: Vec::new(),
        }
    }

    /// Follows the trail as far as the results allow. `is_noisy` says that some of them contradict each other.
    pub fn follow(common: Common, group: Group, judged: Judged, aim: Aim, is_noisy: bool) -> Self {
        let mut trail = Self::new(group, Standing::Done);
        let mut next = Some(trail.search(common, judged, aim, is_noisy));
        while let Some(target) = next {
            next = trail
                .add(common, target)
                .map(|(judged, aim)| trail.search(common, judged, aim, true));
        }
        trail
    }

    fn search(&mut self, common: Common, mut judged: Judged, aim: Aim, is_noisy: bool) -> Arc<Target> {
        let steps = common.steps;
        let guarded = match is_noisy {
            true => list::run_for_target(steps.ledger, steps.range, steps.roster, &mut judged),
            false => Guarded::default(),
        };
        let mut target = common.assess(judged, aim);
        let grounds = common.grounds(&target);
        let mut conclusion = match target.questions.needed(grounds.case, &target.assessment) {
            Some(question) => Conclusion::of(question.halt(grounds.case)),
            None if guarded.requests.blocking.is_empty() => grounds.search(),
            None => Conclusion::needs(guarded.requests.blocking),
        };
        if steps.spec.is_suite() {
            self.check_order(grounds.case, &target, &mut conclusion);
        }
        self.check_origin(common, &target, &mut conclusion.state);
        conclusion.one_at_a_time = guarded.requests.one_at_a_time;
        self.notes.extend(guarded.notes);
        self.notes.extend(conclusion.note.take());
        target.conclusion = conclusion;
        target.into()
    }

    fn check_order(&mut self, case: Case, target: &Target, conclusion: &mut Conclusion) {
        let check = |culprit| order::check(case, &target.assessment, culprit);
        match (&conclusion.state, target.assessment.lead()) {
            (&State::Found { culprit, .. }, _) => match check(culprit) {
                Check::Stands => {}
                Check::Needs(nodes) => {
                    *conclusion = Conclusion::needs(nodes.iter().map(|&node| case.request(node)).collect());
                    self.whole_at = nodes;
                }
                Check::Refuted => *conclusion = Conclusion::of(Halt::NeedsOtherTests.anywhere()),
            },
            // A run of the proof serves, which saves a build.
            (_, Some((lead, Some(_)))) => {
                if let Check::Needs(nodes) = check(lead) {
                    self.whole_at = nodes;
                }
            }
            _ => {}
        }
    }

    /// A commit that builds on a reverted culprit may fail for that reason alone.
    fn check_origin(&mut self, common: Common, target: &Target, state: &mut State) {
        let (Some((_, first)), State::Found { culprit, verified, .. }) = (self.found.first(), state) else {
            return;
        };
        let (case, real) = (common.case(&target.judged), common.case(&first.judged));
        let (own, of_bad_end) = (Failures::of(case).at(*culprit), Failures::of(real).at(real.bad_end()));
        if own.zip(of_bad_end).is_some_and(|(own, real)| !own.is_part_of(&real)) {
            *verified = false;
            self.notes.push(Note::FailsOnlyWithRevert(case.range.commit(*culprit)));
        }
    }

    pub fn wants_whole_run(&self, node: Node) -> bool {
        matches!(&self.standing, Standing::Open(target) if target.aim.needs_whole_suite || self.whole_at.contains(&node))
    }

    /// Returns what the next search needs, if there is to be one.
    fn add(&mut self, common: Common, target: Arc<Target>) -> Option<(Judged, Aim)> {
        let case = common.case(&target.judged);
        let is_first = self.found.is_empty();
        let state = &target.conclusion.state;
        let no_culprit = NoCulprit::of(case, common.steps, state).filter(|_| !self.group.tests.is_empty());
        // A person's answer is about a commit as it is, so nobody is asked about one with a revert.
        let has_revert = |index: usize| common.steps.judged.steps[index].is_trial;
        if let Some(question) = target.questions.iter().find(|question| has_revert(question.index)) {
            self.give_up(common, Unfinished::Halt(question.halt(case).into()));
            return None;
        }
        match (state, no_culprit) {
            (State::Running, _) => self.standing = Standing::Open(target),
            (_, Some(why)) if is_first => self.standing = Standing::NoCulprit(why, Some(target)),
            (&State::Found { culprit, .. }, None) if !target.aim.earlier.contains(&culprit) => {
                self.found.push((culprit, target.clone()));
                return self.next_search(common, culprit, &target);
            }
            (State::Halted(halted), _) if !is_first && !matches!(halted.halt, Halt::Question { .. }) => {
                // For a number, this is how the search says that no other shift stands out.
                if case.spec.steps.metric.is_empty() {
                    self.give_up(common, Unfinished::Halt(halted.clone()));
                }
            }
            (State::Ambiguous { candidates, .. }, _) if !is_first => {
                self.give_up(common, Unfinished::Among(case.range.commits(candidates.iter())));
            }
            (State::Found { .. }, _) => {}
            _ => self.standing = Standing::Stopped(target),
        }
        None
    }

    fn next_search(&mut self, common: Common, culprit: Node, target: &Target) -> Option<(Judged, Aim)> {
        let steps = common.steps;
        let judged = match (&target.conclusion.revert, target.assessment.findings.step) {
            _ if !steps.spec.all => Err(None),
            (_, Some(shift)) if !shift.one_of_several => Err(None),
            (Some(RevertResult::Mends), None) | (None, None) => Err(None),
            _ if self.found.len() >= MOST_CAUSES => Err(Some(Unfinished::TooMany)),
            (_, Some(_)) => Ok(steps.judged.clone()),
            (Some(RevertResult::DoesNotMend(digest)), None) => {
                let revert = revert::overlay(&steps.range.commit(culprit), digest);
                Ok(target.judged.with_revert(steps.ledger, steps.range, culprit, revert))
            }
            (Some(RevertResult::DoesNotApply), None) => Err(Some(Unfinished::RevertDoesNotApply)),
            (Some(RevertResult::Untestable), None) => Err(Some(Unfinished::RevertUntestable)),
        };
        if let Err(Some(why)) = &judged {
            self.give_up(common, why.clone());
        }
        let mut aim = target.aim.clone();
        aim.earlier.push(culprit);
        Some((judged.ok()?, aim))
    }

    /// Ends a trail that has a culprit, and may have more.
    fn give_up(&mut self, common: Common, why: Unfinished) {
        let (latest, _) = self.found.last().expect("only a later search is given up");
        self.notes
            .push(Note::MoreCauses(common.steps.range.commit(*latest), why));
        self.standing = Standing::Done;
    }

    pub fn is_open(&self) -> bool {
        matches!(self.standing, Standing::AtGate(_) | Standing::Open(_))
    }

    pub fn is_flaky(&self) -> bool {
        let is_noisy = |target: &Arc<Target>| target.assessment.findings.flaky.is_some();
        matches!(
            self.standing,
            Standing::NoCulprit(NoCulprit::Flaky { .. } | NoCulprit::TooRare { .. }, _)
        ) || self.targets().any(is_noisy)
    }

    /// Ends the trail if it needs more runs.
    pub fn spend(&mut self, common: Common, budget: Budget) {
        let commits_left = match &self.standing {
            Standing::Open(target) if target.conclusion.pending.is_some() => return,
            Standing::Open(target) => target.assessment.candidates_left(common.steps.spec.confidence),
            Standing::AtGate(_) => 0,
            _ => return,
        };
        if self.found.is_empty() {
            self.standing = Standing::NoCulprit(NoCulprit::BudgetSpent(budget), None);
        } else {
            let halted = Halt::BudgetSpent { budget, commits_left }.anywhere();
            self.give_up(common, Unfinished::Halt(halted.into()));
        }
    }

    /// Every search that it has made, the latest last.
    pub fn targets(&self) -> impl Iterator<Item = &Arc<Target>> {
        let latest = match &self.standing {
            Standing::Open(target) | Standing::Stopped(target) => Some(target),
            Standing::NoCulprit(_, target) => target.as_ref(),
            Standing::AtGate(_) | Standing::Done => None,
        };
        self.found.iter().map(|(_, target)| target).chain(latest)
    }
}
