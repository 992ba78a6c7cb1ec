//! A bisect's events, folded. Nothing here depends on the rules or on the range.

use std::collections::{HashMap, HashSet};

use polysect_proto::event::What;
use polysect_proto::{Amendment, Answer, Event, Grant, Halt, Hint, Opinion, Outcome, Phase, Spec, answer, fault};

/// An event's place in its bisect.
pub type Turn = usize;

pub struct Step {
    pub grant: Grant,
    pub granted: Turn,
    pub reported: Turn,
    pub started: u64,
    pub ended: u64,
    pub outcome: Option<Outcome>,
    /// A resume has asked for it to be run again.
    pub again: bool,
    /// What the agent last said, and what it has been told. None of it is recorded.
    pub phase: Phase,
    pub tail: String,
    pub cancelling: bool,
}

impl Step {
    pub fn is_open(&self) -> bool {
        self.outcome.is_none()
    }

    /// Whether its result is still expected.
    pub fn is_live(&self) -> bool {
        self.is_open() && !self.cancelling
    }

    pub fn fault(&self) -> Option<fault::Kind> {
        Some(self.outcome.as_ref()?.fault()?.kind())
    }

    /// Whether its agent may yet bring a result.
    pub fn takes_report(&self) -> bool {
        self.is_open() || self.fault() == Some(fault::Kind::AgentLost)
    }

    pub fn duration(&self) -> u64 {
        self.ended.saturating_sub(self.started)
    }
}

pub struct Given {
    pub answer: Answer,
    pub turn: Turn,
    pub at: u64,
}

#[derive(Default)]
pub struct Ledger {
    pub turns: Turn,
    pub spec: Spec,
    pub started: u64,
    pub steps: Vec<Step>,
    by_lease: HashMap<u64, usize>,
    /// The answers that have not been taken back.
    pub answers: Vec<Given>,
    /// When a person last answered, and last resumed.
    pub answered: Turn,
    pub resumed: Turn,
    pub cancelled: bool,
    pub halted: Option<Halt>,
    pub amendments: Vec<Amendment>,
    pub distrusted: HashSet<String>,
    /// The latest of each source.
    pub hints: Vec<Hint>,
    pub opinions: Vec<(Turn, Opinion)>,
    pub announced: String,
    pub delivered: HashSet<String>,
}

impl Ledger {
    pub fn of(events: Vec<Event>) -> Self {
        let mut ledger = Self {
            started: events.first().map_or(0, |event| event.at),
            ..Self::default()
        };
        events.into_iter().for_each(|event| ledger.apply(event));
        ledger
    }

    pub fn index(&self, lease: u64) -> Option<usize> {
        self.by_lease.get(&lease).copied()
    }

    pub fn step(&self, lease: u64) -> Option<&Step> {
        Some(&self.steps[self.index(lease)?])
    }

    pub fn step_mut(&mut self, lease: u64) -> Option<&mut Step> {
        self.steps.get_mut(*self.by_lease.get(&lease)?)
    }

    pub fn open_steps(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| step.is_open())
    }

    /// When a person last did anything.
    pub fn attended(&self) -> Turn {
        self.answered.max(self.resumed)
    }

    /// The evidence that led to these decisions is still stored, so those that hold are made again at once.
    fn forget_decisions(&mut self) {
        self.amendments.clear();
        self.distrusted.clear();
    }

    pub fn apply(&mut self, Event { at, what }: Event) {
        let turn = self.turns;
        self.turns += 1;
        let Some(what) = what else { return };
        match what {
            What::Spec(spec) => {
                let basis = |spec: &Spec| {
                    (
                        super::keys(spec),
                        crate::range::span(spec),
                        spec.fixes.clone(),
                        spec.no_repair,
                    )
                };
                if basis(&self.spec) != basis(&spec) {
                    self.forget_decisions();
                }
                self.spec = spec;
            }
            What::Grant(grant) => match self.step_mut(grant.lease) {
                Some(step) => step.outcome = None,
                None => {
                    self.by_lease.insert(grant.lease, self.steps.len());
                    let phase = Phase::Checkout;
                    self.steps.push(Step {
                        grant,
                        granted: turn,
                        reported: turn,
                        started: at,
                        ended: at,
                        outcome: None,
                        again: false,
                        phase,
                        tail: String::new(),
                        cancelling: false,
                    });
                }
            },
            What::Report(report) => {
                if let Some(step) = self.step_mut(report.lease) {
                    (step.outcome, step.ended, step.reported) = (Some(report.outcome.unwrap_or_default()), at, turn);
                }
            }
            What::Reread(report) => {
                if let Some(outcome) = self.step_mut(report.lease).and_then(|step| step.outcome.as_mut()) {
                    outcome.readings.extend(report.outcome.unwrap_or_default().readings);
                }
            }
            What::Answer(answer) => {
                if matches!(answer.kind(), answer::Kind::Undo | answer::Kind::Retry) {
                    self.forget_decisions();
                }
                match answer.kind() {
                    answer::Kind::Undo => drop(self.answers.pop()),
                    _ => self.answers.push(Given { answer, turn, at }),
                }
                (self.answered, self.halted) = (turn, None);
            }
            What::Resumed(resumed) => {
                for lease in resumed.again {
                    self.step_mut(lease).into_iter().for_each(|step| step.again = true);
                }
                (self.resumed, self.halted, self.cancelled) = (turn, None, false);
            }
            What::Hint(hint) => {
                self.hints.retain(|old| old.source != hint.source);
                self.hints.push(hint);
            }
            What::Opinion(opinion) => self.opinions.push((turn, opinion)),
            What::Cancelled(_) => self.cancelled = true,
            What::Halted(halt) => self.halted = Some(halt),
            What::Amendment(amendment) => self.amendments.push(amendment),
            What::Distrusted(content) => drop(self.distrusted.insert(content)),
            What::Announced(name) => (self.announced, self.delivered) = (name, HashSet::new()),
            What::Delivered(channel) => drop(self.delivered.insert(channel)),
        }
    }

    /// For how long at least one step was running. The end of a lost step is not known, so it adds nothing.
    pub fn working_ms(&self, now: u64) -> u64 {
        let (mut total, mut reached) = (0, 0);
        for step in self
            .steps
            .iter()
            .filter(|step| step.fault() != Some(fault::Kind::AgentLost))
        {
            let end = if step.is_open() { now } else { step.ended };
            total += end.saturating_sub(step.started.max(reached));
            reached = end.max(reached);
        }
        total
    }
}
