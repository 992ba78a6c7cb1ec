//! A bisect's events, folded into its steps, answers and decisions. Nothing here depends on the rules or the range.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::effects::culprits_named_in;
use crate::event::{Amendment, Answer, AnswerKind, Dated, Event, Lease, Turn};
use crate::halt::{Halted, Place};
use crate::ids::{CommitId, LeaseId, Time};
use crate::keys::Keys;
use crate::opinion::{Hint, Opinion};
use crate::outcome::{FaultKind, Outcome, Phase};
use crate::spec::{Channel, Spec};
use crate::suite::book::{Results, TestBook};
use crate::suite::tally::Tally;

pub struct Step {
    pub lease: Lease,
    pub leased: Turn,
    pub reported: Turn,
    pub started: Time,
    pub ended: Time,
    pub outcome: Option<Outcome>,
    /// What its report says, for a suite.
    pub(crate) results: Option<Results>,
    /// A resume has asked for it to be run again.
    pub again: bool,
    pub live: Live,
}

/// What the agent last said of a running step, and what it was told. None of this is recorded.
#[derive(Default)]
pub struct Live {
    pub phase: Phase,
    pub tail: String,
    pub cancelling: bool,
    /// Its agent has been told to stop.
    pub leaving: bool,
}

impl Step {
    fn new(lease: Lease, turn: Turn, at: Time) -> Self {
        let live = Live {
            phase: Phase::Checkout,
            ..Live::default()
        };
        Self {
            lease,
            leased: turn,
            reported: turn,
            started: at,
            ended: at,
            outcome: None,
            results: None,
            again: false,
            live,
        }
    }

    pub fn is_running(&self) -> bool {
        self.outcome.is_none()
    }

    /// Whether it is running, and has not been cancelled.
    pub fn is_awaited(&self) -> bool {
        self.is_running() && !self.live.cancelling
    }

    pub fn fault(&self) -> Option<FaultKind> {
        Some(self.outcome.as_ref()?.fault()?.kind)
    }

    /// Whether its agent may still bring a result.
    pub fn takes_report(&self) -> bool {
        self.is_running() || self.fault() == Some(FaultKind::AgentLost)
    }

    /// The outcome of a step that only built, and succeeded.
    pub fn built(&self) -> Option<&Outcome> {
        self.outcome
            .as_ref()
            .filter(|outcome| self.lease.is_build() && outcome.succeeded())
    }

    /// What its suite's report says.
    pub fn tally(&self) -> Option<Tally> {
        self.results.as_ref().map(|results| results.tally)
    }

    pub fn duration(&self) -> u64 {
        self.ended.saturating_sub(self.started)
    }

    pub fn place(&self) -> Place {
        let mut place = Place::commit(self.lease.commit.clone());
        place.worker = Some(self.lease.worker().clone());
        if let Some(outcome) = &self.outcome {
            place.folder.clone_from(&outcome.folder);
            place.tail.clone_from(&outcome.tail);
        }
        place
    }
}

pub struct GivenAnswer {
    pub answer: Answer,
    pub turn: Turn,
    pub at: Time,
}

/// What people have done.
#[derive(Default)]
pub struct Actions {
    /// The answers that have not been taken back.
    pub answers: Vec<GivenAnswer>,
    pub last_answered: Turn,
    pub last_resumed: Turn,
    pub cancelled: bool,
}

impl Actions {
    /// When a person last did anything.
    pub fn last(&self) -> Turn {
        self.last_answered.max(self.last_resumed)
    }
}

/// What the engine has decided about patches.
#[derive(Default)]
pub struct Decisions {
    pub amendments: Vec<Amendment>,
    /// The contents of the overlays that may change the test's result.
    pub distrusted: HashSet<String>,
}

/// The latest halt, culprit or end that was announced.
#[derive(Default)]
pub struct Announced {
    pub name: String,
    pub delivered: HashSet<Channel>,
    /// All culprits that were announced while the bisect ran.
    pub culprits: HashSet<CommitId>,
}

/// The steps in the order of their leases.
#[derive(Default)]
pub struct StepList {
    all: Vec<Step>,
    by_lease: HashMap<LeaseId, usize>,
}

impl std::ops::Deref for StepList {
    type Target = [Step];

    fn deref(&self) -> &[Step] {
        &self.all
    }
}

impl StepList {
    pub fn index_of(&self, lease: LeaseId) -> Option<usize> {
        self.by_lease.get(&lease).copied()
    }

    pub fn find(&self, lease: LeaseId) -> Option<&Step> {
        Some(&self.all[self.index_of(lease)?])
    }

    pub fn find_mut(&mut self, lease: LeaseId) -> Option<&mut Step> {
        let index = self.index_of(lease)?;
        Some(&mut self.all[index])
    }

    pub fn running(&self) -> impl Iterator<Item = &Step> {
        self.all.iter().filter(|step| step.is_running())
    }

    pub fn is_idle(&self) -> bool {
        self.running().next().is_none()
    }

    /// For how long at least one step was running. The end of a lost step is not known, so it adds nothing.
    pub fn working_ms(&self, now: Time) -> u64 {
        let mut total = 0;
        let mut counted_until = 0;
        for step in self
            .all
            .iter()
            .filter(|step| step.fault() != Some(FaultKind::AgentLost))
        {
            let end = if step.is_running() { now } else { step.ended };
            total += end.saturating_sub(step.started.max(counted_until));
            counted_until = counted_until.max(end);
        }
        total
    }

    fn start(&mut self, lease: Lease, turn: Turn, at: Time) {
        match self.find_mut(lease.id) {
            Some(step) => step.outcome = None,
            None => {
                self.by_lease.insert(lease.id, self.all.len());
                self.all.push(Step::new(lease, turn, at));
            }
        }
    }
}

#[derive(Default)]
pub struct Ledger {
    /// The number of events so far.
    pub turns: Turn,
    pub started: Time,
    pub spec: Arc<Spec>,
    pub keys: Keys,
    pub steps: StepList,
    pub actions: Actions,
    pub decisions: Decisions,
    pub halted: Option<Halted>,
    /// The latest from each source.
    pub hints: Vec<Hint>,
    pub opinions: Vec<(Turn, Opinion)>,
    pub announced: Announced,
    pub(crate) tests: TestBook,
}

impl FromIterator<Dated> for Ledger {
    fn from_iter<T: IntoIterator<Item = Dated>>(events: T) -> Self {
        Self::of(events)
    }
}

impl Ledger {
    pub fn of(events: impl IntoIterator<Item = Dated>) -> Self {
        let mut ledger = Self::default();
        events.into_iter().for_each(|event| ledger.apply(event));
        ledger
    }

    pub(crate) fn apply(&mut self, Dated { at, event }: Dated) {
        let turn = self.turns;
        self.turns += 1;
        if turn == 0 {
            self.started = at;
        }
        match event {
            Event::Spec(spec) => self.change_spec(spec),
            Event::Lease(lease) => self.steps.start(lease, turn, at),
            Event::Report(mut report) => {
                if let Some(step) = self.steps.find_mut(report.lease) {
                    step.results = report.outcome.report.take().map(|report| self.tests.enter(&report));
                    step.outcome = Some(*report.outcome);
                    step.ended = at;
                    step.reported = turn;
                }
            }
            Event::Reread(reread) => {
                if let Some(outcome) = self.steps.find_mut(reread.lease).and_then(|step| step.outcome.as_mut()) {
                    outcome.readings.extend(reread.readings);
                }
            }
            Event::Answer(answer) => self.answer(GivenAnswer { answer, turn, at }),
            Event::Resumed(again) => self.resume(&again, turn),
            Event::Hint(hint) => {
                self.hints.retain(|old| old.source != hint.source);
                self.hints.push(hint);
            }
            Event::Opinion(opinion) => self.opinions.push((turn, *opinion)),
            Event::Cancelled => self.actions.cancelled = true,
            Event::Halted(halted) => self.halted = Some(halted),
            Event::Amendment(amendment) => self.decisions.amendments.push(amendment),
            Event::Distrusted(content) => {
                self.decisions.distrusted.insert(content);
            }
            Event::Announced(name) => {
                self.announced.culprits.extend(culprits_named_in(&name));
                self.announced.name = name;
                self.announced.delivered.clear();
            }
            Event::Delivered(channel) => {
                self.announced.delivered.insert(channel);
            }
        }
    }

    fn change_spec(&mut self, spec: Arc<Spec>) {
        let keys = Keys::of(&spec);
        let decisions_hold = keys.build == self.keys.build
            && keys.test == self.keys.test
            && spec.rev_list() == self.spec.rev_list()
            && spec.fixes == self.spec.fixes
            && spec.no_repair == self.spec.no_repair;
        if !decisions_hold {
            self.forget_decisions();
        }
        self.spec = spec;
        self.keys = keys;
    }

    fn answer(&mut self, given: GivenAnswer) {
        if matches!(given.answer.kind, AnswerKind::Undo | AnswerKind::Retry) {
            self.forget_decisions();
        }
        self.actions.last_answered = given.turn;
        self.halted = None;
        if given.answer.kind == AnswerKind::Undo {
            self.actions.answers.pop();
        } else {
            self.actions.answers.push(given);
        }
    }

    fn resume(&mut self, again: &[LeaseId], turn: Turn) {
        for &lease in again {
            if let Some(step) = self.steps.find_mut(lease) {
                step.again = true;
            }
        }
        self.actions.last_resumed = turn;
        self.actions.cancelled = false;
        self.halted = None;
    }

    /// The results that led to the decisions are still stored, so those that still hold are made again at once.
    fn forget_decisions(&mut self) {
        self.decisions = Decisions::default();
    }
}
