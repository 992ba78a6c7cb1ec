//! A bisect in memory: its events, and the view that follows from them.

use std::collections::HashSet;

use polysect_search::{Assessment, Trouble};

use super::budget;
use super::conclusion::Pending;
use super::earlier::EarlierAnswer;
use super::health::Health;
use super::shelf::Shelf;
use super::view::View;
use crate::advice::prior::Prior;
use crate::case::Case;
use crate::effects::{Action, Effects, Record};
use crate::event::{Dated, Event};
use crate::ids::{BisectId, Time, WorkerName};
use crate::input::{Load, NewSpec};
use crate::inquiries::lookups::{LookedUp, Lookup, Lookups};
use crate::ledger::Ledger;
use crate::roster::Roster;
use crate::space::range::Range;
use crate::spec::Spec;
use crate::state::State;

pub struct Bisect {
    pub id: BisectId,
    pub ledger: Ledger,
    pub view: View,
    pub prior: Prior,
    pub shelf: Shelf,
    range: Range,
    roster: Roster,
    earlier: Option<EarlierAnswer>,
    lookups: Lookups,
    /// The lookups that the caller is working on.
    looking_up: HashSet<Lookup>,
    /// Whether the view is behind the events.
    outdated: bool,
    version: u64,
}

/// The workers that are there, and are not failing.
pub struct FitWorkers<'a> {
    pub testers: Vec<&'a WorkerName>,
    pub builders: Vec<&'a WorkerName>,
}

impl Bisect {
    pub fn new(load: Load, workers: &FitWorkers, now: Time) -> Self {
        let Load {
            id,
            ledger,
            mut range,
            builds,
            earlier,
            ..
        } = load;
        let mut roster = Roster::default();
        for step in ledger.steps.iter() {
            roster.add(step.lease.worker());
        }
        roster.set_workers(&workers.testers, &workers.builders);

        let mut prior = Prior::default();
        let lookups = Lookups::new();
        let mut view = View::of(&ledger, &mut range, &roster, &mut prior, &lookups, now);
        if let Some(earlier) = &earlier {
            earlier.uphold(&mut view, &range);
        }
        let mut shelf = Shelf::default();
        shelf.set_borrowed(&ledger.spec, builds);
        Self {
            id,
            ledger,
            view,
            prior,
            shelf,
            range,
            roster,
            earlier,
            lookups,
            looking_up: HashSet::new(),
            outdated: false,
            version: 0,
        }
    }

    pub fn spec(&self) -> &Spec {
        &self.ledger.spec
    }

    /// With the verdicts of the target in focus.
    pub fn case(&self) -> Case<'_> {
        Case::new(&self.ledger, &self.range, &self.roster, &self.view.focus().judged)
    }

    /// With the verdicts of the steps as a whole.
    pub fn case_of_steps(&self) -> Case<'_> {
        Case::new(&self.ledger, &self.range, &self.roster, &self.view.steps)
    }

    pub fn assessment(&self) -> &Assessment {
        &self.view.focus().assessment
    }

    pub fn health(&self) -> Health<'_> {
        Health::of(&self.ledger, &self.view.steps)
    }

    pub fn state(&self) -> &State {
        &self.view.conclusion.state
    }

    pub fn is_running(&self) -> bool {
        *self.state() == State::Running
    }

    /// False while the state is not known, because the repository is being read. Nothing may rest on it then.
    pub fn is_settled(&self) -> bool {
        self.view.conclusion.pending.is_none()
    }

    pub fn is_outdated(&self) -> bool {
        self.outdated
    }

    /// Goes up whenever the view is worked out anew.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn record(&mut self, event: Event, now: Time, effects: &mut Effects) {
        match &event {
            Event::Lease(lease) if self.ledger.steps.find(lease.id).is_none() => {
                self.roster.add(lease.worker());
            }
            Event::Announced(_) | Event::Delivered(_) => {}
            Event::Spec(spec) if spec.asks_the_same(&self.ledger.spec) => self.outdated = true,
            Event::Answer(_) | Event::Spec(_) | Event::Cancelled => (self.earlier, self.outdated) = (None, true),
            _ => self.outdated = true,
        }
        let event = Dated { at: now, event };
        effects.records.push(Record::Event {
            bisect: self.id.clone(),
            turn: self.ledger.turns,
            event: event.clone(),
        });
        self.ledger.apply(event);
    }

    /// Brings the view up to date, and records the decisions that it leads to.
    pub fn refresh(&mut self, now: Time, effects: &mut Effects) {
        self.outdated |= self.is_running() && self.is_settled() && budget::spent(&self.ledger, now).is_some();
        loop {
            if std::mem::take(&mut self.outdated) {
                self.view = View::of(
                    &self.ledger,
                    &mut self.range,
                    &self.roster,
                    &mut self.prior,
                    &self.lookups,
                    now,
                );
                if let Some(earlier) = &self.earlier {
                    earlier.uphold(&mut self.view, &self.range);
                }
                self.version += 1;
            }
            match &self.view.conclusion.pending {
                None => return,
                Some(Pending::Record(decision)) => self.record(decision.clone(), now, effects),
                Some(Pending::LookUp(lookup)) => {
                    if self.looking_up.insert(lookup.clone()) {
                        effects.actions.push(Action::LookUp {
                            bisect: self.id.clone(),
                            lookup: lookup.clone(),
                        });
                    }
                    return;
                }
            }
        }
    }

    pub fn looked_up(&mut self, lookup: Lookup, answer: LookedUp) {
        self.looking_up.remove(&lookup);
        self.lookups.insert(lookup, answer);
        self.outdated = true;
    }

    pub fn set_workers(&mut self, workers: &FitWorkers) {
        if self.roster.set_workers(&workers.testers, &workers.builders) {
            // A halt or a result stands, whoever comes or goes, unless it waits for a worker.
            let lacks_workers = self.assessment().state == polysect_search::State::Stuck(Trouble::WorkersDisagree);
            self.outdated |= self.is_running() || (lacks_workers && !workers.testers.is_empty());
        }
    }

    pub fn change_spec(&mut self, new: NewSpec, now: Time, effects: &mut Effects) {
        for reread in new.rereads {
            self.record(Event::Reread(reread), now, effects);
        }
        self.record(Event::Spec(new.spec), now, effects);
        self.range = new.range;
        self.shelf.set_borrowed(&self.ledger.spec, new.builds);
        self.prior = Prior::default();
        // The old view speaks of another range, so it must not be read again.
        self.refresh(now, effects);
    }
}
