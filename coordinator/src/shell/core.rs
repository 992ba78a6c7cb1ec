//! One pass of the shell: let the engine plan, write its records, and then carry out its actions.

use std::collections::HashMap;

use polysect_engine::{
    Action, BisectId, CallId, Change, CommitId, Effects, Engine, Event, Input, Queries, Record, Refusal, Reply, Time,
};
use polysect_proto::{PoolInfo, Status};
use tokio::sync::oneshot;

use super::artifacts::Artifacts;
use super::chores::{Chore, Chores};
use super::statuses::Statuses;
use super::streams::Streams;
use crate::counters::Counters;
use crate::journal::database::{Journal, JournalError};
use crate::state::Stores;

/// How soon a write to the journal is tried again.
const RETRY_MS: u64 = 1000;
/// A bisect that has ended stays loaded this long, for the call that it may have been loaded for.
const LINGER_MS: u64 = 10_000;

pub struct Shell {
    pub now: Time,
    pub journal: Journal,
    pub counters: Counters,
    pub chores: Chores,
    /// As their launcher last told.
    pub pools: Vec<PoolInfo>,
    pub(super) statuses: Statuses,
    pub(super) streams: Streams,
    pub(super) artifacts: Artifacts,
    pub(super) callers: Callers,
    engine: Engine,
    /// The effects that have yet to be carried out.
    pending: Effects,
}

/// The clients that wait for a reply.
#[derive(Default)]
pub(super) struct Callers {
    waiting: HashMap<CallId, oneshot::Sender<tonic::Result<Status>>>,
    calls: u64,
}

impl Callers {
    pub fn add(&mut self) -> (CallId, oneshot::Receiver<tonic::Result<Status>>) {
        self.calls += 1;
        let (sender, receiver) = oneshot::channel();
        self.waiting.insert(CallId(self.calls), sender);
        (CallId(self.calls), receiver)
    }
}

impl Shell {
    pub fn new(journal: Journal, stores: Stores, artifact_budget: u64, now: Time) -> Result<Self, JournalError> {
        let mut secret = [0; 32];
        aws_lc_rs::rand::fill(&mut secret).expect("the system gives random numbers");
        let mut shell = Self {
            now,
            journal,
            counters: Counters::default(),
            chores: Chores::default(),
            pools: Vec::new(),
            statuses: Statuses::new(stores.blobs),
            streams: Streams::default(),
            artifacts: Artifacts::new(stores.artifacts, artifact_budget),
            callers: Callers::default(),
            engine: Engine::new(secret),
            pending: Effects::default(),
        };
        for worker in shell.journal.drained()? {
            shell.give(Input::SetDrained {
                worker: worker.into(),
                drained: true,
            });
        }
        Ok(shell)
    }

    pub fn engine(&self) -> Queries<'_> {
        self.engine.queries()
    }

    /// The effects are carried out in the next pass.
    pub fn give(&mut self, input: Input) {
        if let Input::Advised { id, .. } = input {
            self.chores.end_errand(id);
        }
        let effects = self.engine.handle(self.now, input);
        if effects
            .records
            .iter()
            .any(|record| matches!(record, Record::Build { .. }))
        {
            self.artifacts.check_soon();
        }
        self.pending.append(effects);
    }

    /// Returns when the next pass is due, if nothing else happens.
    pub fn pass(&mut self) -> Time {
        // Nothing new is planned while the journal fails, or the records would pile up.
        if self.statuses.failure().is_none() {
            if let Some(missing) = self.artifacts.missing(self.engine.queries(), self.now) {
                self.give(Input::MissingArtifacts(missing));
            }
            self.give(Input::Tick);
        }
        if let Err(error) = self.write_records() {
            self.fail(&error);
            return self.now + RETRY_MS;
        }
        if self.statuses.clear_failure() {
            let loaded = self.engine.queries().loaded();
            self.pending.actions.extend(loaded.cloned().map(Action::Publish));
            return self.pass();
        }
        self.carry_out_actions();
        self.unload_idle();
        self.pending.wake_at
    }

    /// Call this before showing anything, so that nothing is shown that is not on disk.
    pub(super) fn catch_up(&mut self) {
        if !self.pending.records.is_empty() && self.statuses.failure().is_none() {
            self.pass();
        }
    }

    /// Records the results that have come in, for a process that is about to end.
    pub fn close(&mut self) -> Result<(), JournalError> {
        self.pass();
        self.journal.checkpoint()
    }

    pub(super) fn publish(&mut self, id: &BisectId) {
        self.statuses
            .publish(id, self.engine.queries(), &self.journal, self.now);
    }

    fn write_records(&mut self) -> Result<(), JournalError> {
        if self.pending.records.is_empty() {
            return Ok(());
        }
        let subject = |bisect: &BisectId, commit: &CommitId| self.statuses.loaded[bisect].commits.subject(commit);
        self.journal.append(&self.pending.records, subject)?;
        for record in std::mem::take(&mut self.pending.records) {
            if let Record::Event { bisect, event, .. } = record
                && let Event::Report(report) = event.event
                && let Some(step) = self
                    .engine()
                    .ledger(&bisect)
                    .and_then(|ledger| ledger.steps.find(report.lease))
            {
                self.counters.step_ended(&bisect, step, &report.outcome);
            }
        }
        Ok(())
    }

    /// Nobody has been told of what is not recorded, so it is enough to try again.
    fn fail(&mut self, error: &JournalError) {
        tracing::error!("{error}");
        self.counters.journal_errors.inc();
        self.statuses.set_failure(error.to_string());
        for (_, caller) in self.callers.waiting.drain() {
            let message = format!("{error}; the command takes effect if it can be written later");
            drop(caller.send(Err(tonic::Status::internal(message))));
        }
    }

    fn carry_out_actions(&mut self) {
        let mut has_new_artifacts = false;
        for action in std::mem::take(&mut self.pending.actions) {
            match action {
                Action::Send { agent, stream, message } => self.streams.send(&agent, stream, message),
                Action::Disconnect { agent, stream } => {
                    tracing::warn!("{agent} has fallen silent");
                    if let Some(sender) = self.streams.close(&agent, stream) {
                        drop(sender.send(Err(tonic::Status::unavailable("no heartbeat came in time"))));
                    }
                }
                Action::Publish(id) => self.publish(&id),
                Action::Reply { call, bisect, reply } => self.reply(call, &bisect, reply),
                Action::LookUp { bisect, lookup } => {
                    let mirror = self.statuses.loaded[&bisect].mirror.clone();
                    self.chores.queue.push(Chore::LookUp { bisect, lookup, mirror });
                }
                Action::Advise(errand) => {
                    let mirror = self.statuses.loaded[&errand.bisect].mirror.clone();
                    self.chores.start_errand(errand, mirror);
                }
                Action::StopAdvice(id) => self.chores.end_errand(id),
                Action::Announce(announcement) => {
                    if let Some(status) = self.statuses.current(&announcement.bisect, self.engine(), self.now) {
                        self.chores.queue.push(Chore::Announce {
                            announcement,
                            status: status.into(),
                        });
                    }
                }
                Action::EvictArtifacts => has_new_artifacts = true,
            }
        }
        if has_new_artifacts {
            self.artifacts.evict(self.engine.queries());
        }
    }

    fn reply(&mut self, call: CallId, bisect: &BisectId, reply: Reply) {
        let Some(caller) = self.callers.waiting.remove(&call) else {
            return;
        };
        let status = match reply {
            Ok(changes) => {
                let changes = changes.iter().map(Change::to_string).collect();
                let status = self.statuses.get(bisect, self.engine(), &self.journal, self.now);
                status.map(|status| Status { changes, ..status })
            }
            Err(refusal @ Refusal::NotLoaded) => Err(tonic::Status::unavailable(refusal.to_string())),
            Err(refusal) => Err(tonic::Status::invalid_argument(refusal.to_string())),
        };
        drop(caller.send(status));
    }

    fn unload_idle(&mut self) {
        self.statuses.drop_closed_watchers();
        let loaded = self.statuses.loaded.iter();
        let idle = loaded.filter(|(_, loaded)| loaded.idle_since.is_some_and(|since| since + LINGER_MS <= self.now));
        for id in idle.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.give(Input::Unload(id.clone()));
            if self.engine().ledger(&id).is_none() {
                self.statuses.loaded.remove(&id);
            }
        }
    }
}
