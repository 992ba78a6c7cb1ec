//! What clients ask of the scheduler.

use std::fs::File;
use std::sync::Arc;

use polysect_proto::event::What;
use polysect_proto::{Answer, Empty, Event, Spec, State, Status, answer};
use tokio::sync::watch;

use super::{Entry, Scheduler};
use crate::bisect::{Bisect, Change, Ledger};
use crate::journal::summary;
use crate::range::Range;

type Result<T> = std::result::Result<T, tonic::Status>;

fn unknown(id: &str) -> tonic::Status {
    tonic::Status::not_found(format!("there is no bisect {id}; `polysect list` shows them"))
}

impl Scheduler {
    /// Four hex digits, or more once those run short.
    pub fn new_id(&self) -> Result<String> {
        for tries in 0.. {
            let id = format!("{:016x}", fastrand::u64(..))[..(4 + tries / 2).min(16)].to_owned();
            if !self.journal.is_taken(&id)? {
                return Ok(id);
            }
        }
        unreachable!("there is no last try")
    }

    pub fn start(
        &mut self,
        id: String,
        spec: Spec,
        range: Range,
        mut answers: Vec<Answer>,
        lock: Option<File>,
    ) -> Result<Status> {
        answers.retain(|answer| {
            range.node(&answer.commit).is_some()
                && !matches!(answer.kind(), answer::Kind::Undo | answer::Kind::Unspecified)
        });
        let events = [What::Spec(spec.clone())]
            .into_iter()
            .chain(answers.into_iter().map(What::Answer));
        let events: Vec<Event> = events
            .map(|what| Event {
                at: self.now,
                what: Some(what),
            })
            .collect();
        self.journal.create(
            &Status {
                id: id.clone(),
                state: State::Running.into(),
                spec: Some(spec),
                started: self.now,
                ..Status::default()
            },
            &events,
        )?;
        self.adopt(id.clone(), Ledger::of(events), range, lock)?;
        self.act(&id, |bisect, _, _| {
            bisect.consults = true;
            Ok(Vec::new())
        })
    }

    /// Whether the bisect is loaded. If so, it stays for a while.
    pub fn keep(&mut self, id: &str) -> bool {
        self.bisects
            .get_mut(id)
            .map(|entry| entry.ended = entry.ended.and(Some(self.now)))
            .is_some()
    }

    pub fn ledger(&self, id: &str) -> Result<Ledger> {
        self.journal.status(id)?.ok_or_else(|| unknown(id))?;
        Ok(Ledger::of(self.journal.events(id)?))
    }

    /// Takes up a bisect from the journal. With a lock it is a local run's, whose steps ended with their process.
    pub fn adopt(&mut self, id: String, ledger: Ledger, range: Range, lock: Option<File>) -> Result<()> {
        if self.keep(&id) {
            return Ok(());
        }
        let mut bisect = Bisect::new(id.clone(), ledger, range, self.stores.clone(), &self.journal)?;
        bisect.meet(&self.fleet.seats(bisect.spec()));
        bisect.refresh(&mut self.journal, self.now)?;
        let unreported = bisect.ledger.steps.iter().filter(|step| step.takes_report());
        self.leases
            .extend(unreported.map(|step| (step.grant.lease, id.clone())));
        let open: Vec<_> = bisect.ledger.open_steps().map(|step| step.grant.clone()).collect();
        let local = lock.is_some();
        bisect.consults = !local;
        self.bisects.insert(
            id,
            Entry {
                bisect,
                changed: true,
                saved: None,
                met: None,
                spent: None,
                sparing: None,
                hinting: None,
                asking: None,
                ended: None,
                telling: Default::default(),
                pool_note: String::new(),
                lock,
            },
        );
        for grant in open {
            if local {
                self.lose(grant.lease)
            } else {
                self.fleet.assign(&grant, self.now)
            }
        }
        self.take_reports();
        self.stirred = true;
        Ok(())
    }

    /// Runs `action` on a loaded bisect, and returns the status after it.
    fn act(
        &mut self,
        id: &str,
        action: impl FnOnce(&mut Bisect, &mut crate::journal::Journal, u64) -> Result<Vec<String>>,
    ) -> Result<Status> {
        let bisect = &mut self
            .bisects
            .get_mut(id)
            .ok_or_else(|| tonic::Status::unavailable("the bisect has just ended; try again"))?
            .bisect;
        bisect.refresh(&mut self.journal, self.now)?;
        let changes = action(bisect, &mut self.journal, self.now)?;
        self.bisects
            .get_mut(id)
            .into_iter()
            .for_each(|entry| entry.changed = true);
        self.stirred = true;
        self.review()?;
        // The caller may end the process as soon as it has the answer, so the status is saved first.
        self.advance();
        Ok(Status {
            changes,
            ..self.status(id)?
        })
    }

    pub fn resume(&mut self, id: &str, change: Option<Change>) -> Result<Status> {
        self.act(id, |bisect, journal, now| {
            bisect.consults = true;
            bisect.resume(journal, now, change)
        })
    }

    pub fn answer(&mut self, id: &str, answer: Answer) -> Result<Status> {
        self.act(id, |bisect, journal, now| bisect.answer(journal, now, answer))
    }

    pub fn cancel(&mut self, id: &str) -> Result<Status> {
        self.act(id, |bisect, journal, now| match bisect.state() {
            State::Running | State::Halted => Ok(bisect
                .record(journal, now, What::Cancelled(Empty {}))
                .map(|()| Vec::new())?),
            State::Cancelled => Ok(Vec::new()),
            state => Ok(vec![format!("nothing to cancel: its state is {}", state.word())]),
        })
    }

    pub fn status(&self, id: &str) -> Result<Status> {
        match self.bisects.get(id) {
            Some(entry) => Ok(entry.status(self.now)),
            None => self.journal.status(id)?.ok_or_else(|| unknown(id)),
        }
    }

    pub fn watch(&mut self, id: &str) -> Result<watch::Receiver<Arc<Status>>> {
        let status = Arc::new(self.status(id)?);
        let watcher = self
            .watchers
            .entry(id.to_owned())
            .or_insert_with(|| watch::channel(status.clone()).0);
        watcher.send_replace(status);
        Ok(watcher.subscribe())
    }

    pub fn list(&self) -> Result<Vec<Status>> {
        let current = |saved: Status| {
            self.bisects
                .get(&saved.id)
                .map_or(saved, |entry| summary(&entry.status(self.now)))
        };
        Ok(self
            .journal
            .summaries()?
            .into_iter()
            .filter(|status| status.spec().check.is_empty())
            .map(current)
            .collect())
    }
}
