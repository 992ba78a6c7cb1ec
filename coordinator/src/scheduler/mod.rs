//! The one owner of all bisects and workers. It does no networking and is told the time, so that it can be simulated.

mod advisers;
mod agents;
mod clients;
mod demand;
mod share;
#[cfg(test)]
mod simulation;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::sync::Arc;

use polysect_proto::event::What;
use polysect_proto::{PoolInfo, Receipt, Report, State, Status, to_agent};
use tokio::sync::watch;
use tokio_util::sync::DropGuard;

pub use demand::Demand;

use crate::advice::{Errand, Question};
use crate::announce::{Announcement, Channel};
use crate::bisect::{Bisect, Stores};
use crate::fleet::Fleet;
use crate::journal::{Journal, JournalError};
use crate::metrics::Metrics;

/// Deadlines and budgets are looked at this often.
const TICK_MS: u64 = 1000;
/// A bisect that has ended stays loaded this long, for the call that it may have been loaded for.
const LINGER_MS: u64 = 10_000;

struct Entry {
    bisect: Bisect,
    /// Whether watchers have yet to hear of something.
    changed: bool,
    /// The turn and the state that the journal's status is of.
    saved: Option<(usize, State)>,
    /// The version of the fleet that it has last met, and when.
    met: Option<(u64, u64)>,
    /// What the bisect and its workers were like when it last had nothing to start.
    spent: Option<u64>,
    /// When to look again at the unwanted steps that it has left running.
    sparing: Option<u64>,
    /// The channels that are being told of the latest announcement.
    telling: HashSet<Channel>,
    /// Stops the work on a hint, and the question to the model, that are under way.
    hinting: Option<DropGuard>,
    asking: Option<(Question, DropGuard)>,
    /// Since when nothing has been left to do for it.
    ended: Option<u64>,
    /// What the pools are doing about its waiting.
    pool_note: String,
    /// Keeps other local runs from the bisect.
    lock: Option<File>,
}

pub struct Scheduler {
    pub journal: Journal,
    pub fleet: Fleet,
    /// Milliseconds since 1970.
    pub now: u64,
    /// For the caller to deliver.
    pub announcements: Vec<Announcement>,
    /// For the caller to run.
    pub errands: Vec<Errand>,
    /// The key of each bisect's model, with the URL that it is for.
    pub model_keys: HashMap<String, (String, String)>,
    pub metrics: Metrics,
    /// As their launcher last told.
    pub pools: Vec<PoolInfo>,
    /// No more steps are started.
    pub stopping: bool,
    stores: Stores,
    artifact_budget: u64,
    bisects: BTreeMap<String, Entry>,
    /// The bisect of each lease that may still be reported.
    leases: HashMap<u64, String>,
    /// The artifact that a running lease has stored.
    uploads: HashMap<u64, String>,
    watchers: HashMap<String, watch::Sender<Arc<Status>>>,
    /// Reports that are not in the journal yet, each with the agent that awaits a receipt.
    inbox: Vec<(Option<String>, Report)>,
    stirred: bool,
    wake_at: u64,
}

impl Scheduler {
    pub fn new(journal: Journal, stores: Stores, artifact_budget: u64, now: u64) -> Result<Self, JournalError> {
        let mut fleet = Fleet::default();
        journal
            .drained()?
            .into_iter()
            .for_each(|name| fleet.set_drained(name, true));
        let (announcements, bisects, leases, uploads, watchers, inbox) = Default::default();
        Ok(Self {
            journal,
            fleet,
            now,
            announcements,
            errands: Vec::new(),
            model_keys: HashMap::new(),
            metrics: Metrics::default(),
            pools: Vec::new(),
            stopping: false,
            stores,
            artifact_budget,
            bisects,
            leases,
            uploads,
            watchers,
            inbox,
            stirred: true,
            wake_at: now,
        })
    }

    /// Does whatever has become due, and returns when it next needs calling if nothing else happens.
    pub fn advance(&mut self) -> u64 {
        if std::mem::take(&mut self.stirred) || self.now >= self.wake_at {
            self.wake_at = self.now + TICK_MS;
            let (batch, worked) = (self.journal.begin_batch(), self.work());
            if let Some(batch) = batch {
                self.journal
                    .end_batch(batch)
                    .expect("the disk has lost a write to the journal; check it, and restart");
            }
            if let Err(error) = worked {
                // Nothing was told that is not recorded, so it is enough to try again.
                tracing::error!("{error}");
                self.metrics.journal_errors.inc();
                for entry in self.bisects.values_mut() {
                    (entry.bisect.waiting, entry.changed, entry.met) = (error.to_string(), true, None);
                }
            }
        }
        self.fleet.flush();
        self.publish();
        self.wake_at
    }

    fn work(&mut self) -> Result<(), JournalError> {
        self.fleet
            .expire(self.now)
            .into_iter()
            .for_each(|lease| self.lose(lease));
        self.let_go();
        let (recorded, built) = self.take_reports();
        let reviewed = self.review();
        for (agent, lease) in recorded {
            let hold = self.bisect_of(lease).is_some_and(|bisect| bisect.holds(lease));
            self.fleet
                .send(&agent, to_agent::Message::Receipt(Receipt { lease, hold }));
            self.leases.remove(&lease);
        }
        reviewed?;
        if !self.stopping {
            self.share_out()?;
        }
        self.wake_at = self
            .bisects
            .values()
            .filter_map(|entry| entry.sparing)
            .fold(self.wake_at, u64::min);
        if built {
            let used = self
                .bisects
                .values()
                .flat_map(|entry| entry.bisect.artifacts_in_use(self.now));
            self.stores.artifacts.evict(
                self.artifact_budget,
                &used.chain(self.uploads.values().cloned()).collect(),
            );
        }
        self.send_errands();
        self.announce()
    }

    pub fn loaded(&self) -> impl Iterator<Item = &Bisect> {
        self.bisects.values().map(|entry| &entry.bisect)
    }

    /// Whether a `--notify` command is running. A webhook is posted again after a restart, and can wait.
    pub fn is_notifying(&self) -> bool {
        self.bisects
            .values()
            .any(|entry| entry.telling.contains(&Channel::Notify) && untold(&entry.bisect).contains(&Channel::Notify))
    }

    /// Records the results that have come in, for a process that is about to end.
    pub fn close(&mut self) -> Result<(), JournalError> {
        self.advance();
        self.journal.checkpoint()
    }

    fn bisect_of(&self, lease: u64) -> Option<&Bisect> {
        Some(&self.bisects.get(self.leases.get(&lease)?)?.bisect)
    }

    fn review(&mut self) -> Result<(), JournalError> {
        for entry in self.bisects.values_mut() {
            // In a large fleet agents come and go all the time, and a bisect that is at work can hear of it later.
            let is_due = entry.met.is_none_or(|(version, at)| {
                at + TICK_MS <= self.now
                    || version != self.fleet.version && entry.bisect.ledger.open_steps().next().is_none()
            });
            if is_due || entry.bisect.has_news() || entry.has_spared_enough(self.now) {
                entry.review(&self.fleet, &mut self.journal, self.now)?;
            }
        }
        Ok(())
    }

    fn announce(&mut self) -> Result<(), JournalError> {
        // The explanation belongs in the message.
        for Entry {
            bisect,
            telling,
            changed,
            ..
        } in self
            .bisects
            .values_mut()
            .filter(|entry| entry.changed && !entry.bisect.is_explaining())
        {
            if let Some(name) = bisect.announcement().filter(|name| *name != bisect.ledger.announced) {
                bisect.record(&mut self.journal, self.now, What::Announced(name))?;
                telling.clear();
            }
            for channel in untold(bisect).into_iter().filter(|channel| telling.insert(*channel)) {
                *changed = true;
                self.announcements.push(Announcement {
                    name: bisect.ledger.announced.clone(),
                    channel,
                    status: bisect.status(self.now),
                });
            }
        }
        Ok(())
    }

    /// The channel has been told, or given up on.
    pub fn delivered(&mut self, announcement: &Announcement) {
        let Some(entry) = self
            .bisects
            .get_mut(&announcement.status.id)
            .filter(|entry| entry.bisect.ledger.announced == announcement.name)
        else {
            return;
        };
        entry.changed = true;
        if let Err(error) = entry.bisect.record(
            &mut self.journal,
            self.now,
            What::Delivered(announcement.channel.word().to_owned()),
        ) {
            tracing::error!("{error}");
        }
    }

    /// Tells watchers, and saves what has come to rest.
    fn publish(&mut self) {
        self.watchers.retain(|_, watcher| !watcher.is_closed());
        for (id, entry) in self.bisects.iter_mut().filter(|(_, entry)| entry.changed) {
            let (state, watcher) = (entry.bisect.state(), self.watchers.get(id));
            let mark = (
                if state == State::Running {
                    0
                } else {
                    entry.bisect.ledger.turns
                },
                state,
            );
            (entry.changed, entry.ended) = (false, None);
            if watcher.is_none() && state == State::Running && entry.saved == Some(mark) {
                continue;
            }
            let status = entry.status(self.now);
            if entry.saved.is_none_or(|(_, saved)| saved != state) {
                tracing::info!(
                    bisect = id,
                    state = state.word(),
                    "{}",
                    status.headline().escape_debug()
                );
            }
            if entry.saved != Some(mark) {
                entry.saved = self
                    .journal
                    .save(&status)
                    .inspect_err(|error| tracing::error!("{error}"))
                    .ok()
                    .map(|()| mark);
            }
            if !status.busy
                && !matches!(state, State::Running | State::Halted)
                && entry.saved.is_some()
                && entry.lock.is_none()
            {
                entry.ended = Some(self.now);
            }
            watcher
                .into_iter()
                .for_each(|watcher| drop(watcher.send_replace(Arc::new(status.clone()))));
        }
    }

    fn let_go(&mut self) {
        self.bisects.retain(|_, entry| {
            let over = !entry.changed && entry.ended.is_some_and(|ended| ended + LINGER_MS <= self.now);
            if over {
                self.leases.retain(|_, bisect| *bisect != entry.bisect.id);
            }
            !over
        });
    }
}

impl Entry {
    fn has_spared_enough(&self, now: u64) -> bool {
        self.sparing.is_some_and(|until| until <= now)
    }

    /// Brings the bisect up to date, and cancels the steps that it no longer wants.
    fn review(&mut self, fleet: &Fleet, journal: &mut Journal, now: u64) -> Result<(), JournalError> {
        let (overdue, bisect) = (self.has_spared_enough(now), &mut self.bisect);
        let (seats, waiting) = (fleet.seats(bisect.spec()), bisect.waiting.clone());
        bisect.meet(&seats);
        self.changed |= waiting != bisect.waiting;
        bisect.refresh(journal, now)?;
        let news = bisect.take_news();
        if news {
            if let Some(halt) = bisect.fleet_halt(&seats).filter(|_| bisect.is_open()) {
                bisect.record(journal, now, What::Halted(halt))?;
                bisect.refresh(journal, now)?;
            }
            self.changed = true;
        }
        if news || overdue {
            let mut unwanted = bisect.unwanted(now);
            (self.spent, self.sparing) = (None, bisect.spare(&mut unwanted, now));
            for lease in unwanted {
                cancel(fleet, bisect, lease);
            }
        }
        self.met = Some((fleet.version, now));
        Ok(())
    }

    fn status(&self, now: u64) -> Status {
        let mut status = self.bisect.status(now);
        if !status.waiting.is_empty() {
            status.waiting += &self.pool_note;
        }
        let explaining = status.model.as_ref().is_some_and(|model| model.explaining);
        Status {
            busy: status.busy || explaining || !untold(&self.bisect).is_empty(),
            ..status
        }
    }
}

/// The channels that have yet to hear of the halt or the end that the bisect is at.
fn untold(bisect: &Bisect) -> Vec<Channel> {
    let Some(name) = bisect.announcement() else {
        return Vec::new();
    };
    let told = |channel: &Channel| bisect.ledger.announced == name && bisect.ledger.delivered.contains(channel.word());
    Channel::of(bisect.spec()).filter(|channel| !told(channel)).collect()
}

fn cancel(fleet: &Fleet, bisect: &mut Bisect, lease: u64) {
    if let Some(step) = bisect.ledger.step_mut(lease) {
        step.cancelling = true;
        fleet.send(&step.grant.agent, to_agent::Message::Cancel(lease));
    }
}
