//! Resuming, perhaps with a new spec. It takes two steps, since the new spec may first need something looked up.

use std::sync::Arc;

use crate::bisect::loaded::Bisect;
use crate::case::{Case, Observation};
use crate::effects::Effects;
use crate::event::Event;
use crate::halt::{Halt, Halted};
use crate::ids::{LeaseId, Time};
use crate::input::NewSpec;
use crate::keys::Keys;
use crate::reply::Change;
use crate::spec::Spec;
use crate::state::State;
use crate::verdict::meaning::Verdict;

pub struct Resuming {
    old_spec: Arc<Spec>,
    /// Empty if the spec has not changed.
    old_verdicts: Vec<Option<Verdict>>,
}

impl Resuming {
    pub fn begin(bisect: &mut Bisect, new_spec: Option<Box<NewSpec>>, now: Time, effects: &mut Effects) -> Self {
        let mut resuming = Self {
            old_spec: bisect.ledger.spec.clone(),
            old_verdicts: Vec::new(),
        };
        if let Some(new_spec) = new_spec.filter(|new| new.spec != resuming.old_spec) {
            resuming.old_verdicts = verdicts(bisect.case_of_steps());
            bisect.change_spec(*new_spec, now, effects);
        }
        resuming
    }

    pub fn finish(self, bisect: &mut Bisect, now: Time, effects: &mut Effects) -> Vec<Change> {
        let mut changes = self.changed_verdicts(bisect.case_of_steps());
        let mut again = self.steps_to_run_again(bisect);
        again.extend(unanswered_below(bisect));
        if !again.is_empty() {
            changes.push(Change::RunAgain(again.len()));
        }
        let has_ended = matches!(bisect.state(), State::Found { .. } | State::Ambiguous { .. });
        if !has_ended || bisect.descent.halted_levels().next().is_some() {
            bisect.record(Event::Resumed(again), now, effects);
        }
        changes
    }

    fn changed_verdicts(&self, case: Case) -> Vec<Change> {
        let pairs = self.old_verdicts.iter().zip(verdicts(case));
        let changed = pairs
            .filter(|(old, new)| old.is_some() && *old != new)
            .map(|(_, new)| new);
        let (judged_anew, retired): (Vec<_>, Vec<_>) = changed.partition(Option::is_some);
        let mut changes = Vec::new();
        if !retired.is_empty() {
            changes.push(Change::Retired(retired.len()));
        }
        if !judged_anew.is_empty() {
            changes.push(Change::JudgedAnew(judged_anew.len()));
        }
        changes
    }

    /// Resuming with no answer means that the cause was mended elsewhere, so what it spoiled is run again.
    fn steps_to_run_again(&self, bisect: &Bisect) -> Vec<LeaseId> {
        let Some(halted) = bisect.state().halted() else {
            return Vec::new();
        };
        let actions = &bisect.ledger.actions;
        let is_still_stuck = bisect.view.conclusion.stuck && !may_mend(&self.old_spec, bisect.spec());
        let is_unanswered = |seen: &Observation| actions.last_answered <= actions.last_resumed.max(seen.step.reported);
        let is_spoiled = |seen: &Observation| {
            bisect.view.focus().questions.has_step(seen.index) || (is_still_stuck && led_to(bisect, halted, seen))
        };
        let spoiled = bisect.case().observations().filter(is_unanswered).filter(is_spoiled);
        // A lost step runs again anyway, unless its result still comes.
        let reported = spoiled.filter(|seen| !seen.step.takes_report());
        reported.map(|seen| seen.step.lease.id).collect()
    }
}

fn unanswered_below(bisect: &Bisect) -> impl Iterator<Item = LeaseId> {
    let levels = bisect.descent.halted_levels();
    let questions = levels.flat_map(|level| level.view.focus().questions.iter());
    let steps = questions.map(|question| &bisect.ledger.steps[question.index]);
    steps.filter(|step| !step.takes_report()).map(|step| step.lease.id)
}

/// The verdict of each step that is evidence.
fn verdicts(case: Case) -> Vec<Option<Verdict>> {
    let mut verdicts = vec![None; case.ledger.steps.len()];
    for seen in case.observations() {
        verdicts[seen.index] = Some(seen.verdict);
    }
    verdicts
}

/// Whether the change of spec could itself be the cure.
fn may_mend(old: &Spec, new: &Spec) -> bool {
    let (old_keys, new_keys) = (Keys::of(old), Keys::of(new));
    old.good != new.good
        || old.bad != new.bad
        || old.rules != new.rules
        || old.fixes != new.fixes
        || old_keys.build != new_keys.build
        || old_keys.test != new_keys.test
        || !old.steps.patterns().eq(new.steps.patterns())
}

fn led_to(bisect: &Bisect, halted: &Halted, seen: &Observation) -> bool {
    match halted.halt {
        // The test itself may have been broken, so every result is in doubt.
        Halt::BadEndPasses(_)
        | Halt::GoodEndFails(_)
        | Halt::NoCommitPasses(_)
        | Halt::NoCulprit { at_good_end: true, .. }
        | Halt::SameNumber { .. }
        | Halt::SameFailureRate => true,
        Halt::EndUntestable { .. } | Halt::NoReport { .. } => seen.verdict == Verdict::Skip,
        Halt::WorkersDisagree(_) => bisect.assessment().findings.doubted.contains(&seen.worker),
        _ => halted.place.commit.as_ref() == Some(&seen.step.lease.commit),
    }
}
