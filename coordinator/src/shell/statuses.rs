//! Showing the bisects: to watchers, to callers, and in the journal's saved statuses.

use std::collections::HashMap;
use std::sync::Arc;

use polysect_engine::{BisectId, Queries, StateKind, Time};
use polysect_proto::{State, Status};
use polysect_store::blobs::Blobs;
use tokio::sync::watch;

use super::loaded::{Loaded, Saved};
use crate::journal::database::Journal;
use crate::wire;

pub struct Statuses {
    pub loaded: HashMap<BisectId, Loaded>,
    /// Why the journal takes no records. The engine is then ahead of the disk, so its statuses must not be shown.
    failure: Option<String>,
    watchers: HashMap<BisectId, watch::Sender<Arc<Status>>>,
    pub patches: Blobs,
}

pub fn not_found(id: &BisectId) -> tonic::Status {
    tonic::Status::not_found(format!("there is no bisect {id}; `polysect list` shows them"))
}

impl Statuses {
    pub fn new(patches: Blobs) -> Self {
        Self {
            loaded: HashMap::new(),
            failure: None,
            watchers: HashMap::new(),
            patches,
        }
    }

    /// The engine's status. None if the bisect is not loaded, or if that status cannot be trusted.
    pub fn current(&self, id: &BisectId, engine: Queries, now: Time) -> Option<Status> {
        let loaded = self.loaded.get(id)?;
        // During a lookup the engine calls a bisect running. That is true only if it was running before.
        let was_running = loaded.saved.is_some_and(|saved| saved.state == StateKind::Running);
        if self.failure.is_some() || (engine.state(id).is_none() && !was_running) {
            return None;
        }
        let mut status = wire::status::write(engine.status(id, now)?, &loaded.commits, &self.patches);
        if !status.waiting.is_empty() {
            status.waiting += &loaded.pool_note;
        }
        Some(status)
    }

    /// The current status, or else the saved one.
    pub fn get(&self, id: &BisectId, engine: Queries, journal: &Journal, now: Time) -> tonic::Result<Status> {
        if let Some(status) = self.current(id, engine, now) {
            return Ok(status);
        }
        let mut saved = journal.status(id)?.ok_or_else(|| not_found(id))?;
        if let (Some(failure), State::Running) = (&self.failure, saved.state()) {
            saved.waiting.clone_from(failure);
        }
        Ok(saved)
    }

    pub fn watch(&mut self, status: Status) -> watch::Receiver<Arc<Status>> {
        let watcher = self.watchers.entry(status.id.as_str().into()).or_default();
        watcher.send_replace(Arc::new(status));
        watcher.subscribe()
    }

    /// Tells the watchers, and saves the status unless the bisect is still running.
    pub fn publish(&mut self, id: &BisectId, engine: Queries, journal: &Journal, now: Time) {
        let (Some(state), Some(ledger), Some(loaded)) = (engine.state(id), engine.ledger(id), self.loaded.get_mut(id))
        else {
            return;
        };
        loaded.idle_since = None;
        let to_save = Saved {
            state,
            turns: (state != StateKind::Running).then_some(ledger.turns),
        };
        let saved = loaded.saved;
        let is_watched = self.watchers.get(id).is_some_and(|watcher| !watcher.is_closed());
        if !is_watched && state == StateKind::Running && saved == Some(to_save) {
            return;
        }
        let Some(status) = self.current(id, engine, now) else {
            return;
        };

        if saved.is_none_or(|saved| saved.state != state) {
            tracing::info!(
                bisect = id.as_str(),
                state = state.word(),
                "{}",
                status.headline().escape_debug()
            );
        }
        let loaded = self.loaded.get_mut(id).expect("it was there above");
        if saved != Some(to_save) {
            let result = journal.save(&status).inspect_err(|error| tracing::error!("{error}"));
            loaded.saved = result.ok().map(|()| to_save);
        }
        let has_ended = !status.busy && !matches!(state, StateKind::Running | StateKind::Halted);
        if has_ended && loaded.saved.is_some() && loaded.lock.is_none() {
            loaded.idle_since = Some(now);
        }
        if let Some(watcher) = self.watchers.get(id) {
            watcher.send_replace(Arc::new(status));
        }
    }

    pub fn drop_closed_watchers(&mut self) {
        self.watchers.retain(|_, watcher| !watcher.is_closed());
    }

    pub fn failure(&self) -> Option<&String> {
        self.failure.as_ref()
    }

    /// Tells the watchers that the journal takes no records.
    pub fn set_failure(&mut self, failure: String) {
        for watcher in self.watchers.values() {
            watcher.send_modify(|status| Arc::make_mut(status).waiting.clone_from(&failure));
        }
        self.failure = Some(failure);
    }

    /// Returns whether the journal had been failing.
    pub fn clear_failure(&mut self) -> bool {
        self.failure.take().is_some()
    }
}
