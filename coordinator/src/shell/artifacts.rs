//! The store of artifacts: keeping it within its budget, and telling the engine which ones have gone.

use std::collections::{HashMap, HashSet};

use polysect_engine::{LeaseId, Queries, Time};
use polysect_store::blobs::Blobs;

/// Another process may evict artifacts too, so they are looked for this often.
const CHECK_MS: u64 = 1000;

pub struct Artifacts {
    store: Blobs,
    budget: u64,
    /// What each build has stored. The engine learns of it only with the report.
    uploads: HashMap<LeaseId, String>,
    next_check: Time,
}

impl Artifacts {
    pub fn new(store: Blobs, budget: u64) -> Self {
        Self {
            store,
            budget,
            uploads: HashMap::new(),
            next_check: 0,
        }
    }

    pub fn has(&self, digest: &str) -> bool {
        self.store.has(digest)
    }

    /// Keeps the artifact from eviction while its step runs.
    pub fn keep_upload(&mut self, lease: LeaseId, digest: String) {
        self.uploads.insert(lease, digest);
    }

    pub fn check_soon(&mut self) {
        self.next_check = 0;
    }

    /// None unless a check is due.
    pub fn missing(&mut self, engine: Queries, now: Time) -> Option<HashSet<String>> {
        if now < self.next_check {
            return None;
        }
        self.next_check = now + CHECK_MS;
        Some(
            engine
                .artifacts()
                .into_iter()
                .filter(|digest| !self.store.has(digest))
                .cloned()
                .collect(),
        )
    }

    pub fn evict(&mut self, engine: Queries) {
        self.uploads.retain(|&lease, _| engine.open_step(lease).is_some());
        let mut in_use = engine.artifacts_in_use();
        in_use.extend(self.uploads.values().cloned());
        self.store.evict(self.budget, &in_use);
        self.check_soon();
    }
}
