//! The loaded bisects, found by their ids or by their leases.

use std::collections::{BTreeMap, HashMap};

use super::entry::Entry;
use crate::ids::{BisectId, LeaseId};

#[derive(Default)]
pub struct Entries {
    pub by_id: BTreeMap<BisectId, Entry>,
    /// The bisect of each lease that may still be reported.
    pub by_lease: HashMap<LeaseId, BisectId>,
}

impl Entries {
    pub fn insert(&mut self, entry: Entry) {
        let id = &entry.bisect.id;
        let unreported = entry.bisect.ledger.steps.iter().filter(|step| step.takes_report());
        self.by_lease.extend(unreported.map(|step| (step.lease.id, id.clone())));
        self.by_id.insert(id.clone(), entry);
    }

    pub fn remove(&mut self, id: &BisectId) -> Option<Entry> {
        self.by_lease.retain(|_, bisect| bisect != id);
        self.by_id.remove(id)
    }

    pub fn of_lease(&self, lease: LeaseId) -> Option<&Entry> {
        self.by_id.get(self.by_lease.get(&lease)?)
    }

    pub fn of_lease_mut(&mut self, lease: LeaseId) -> Option<&mut Entry> {
        self.by_id.get_mut(self.by_lease.get(&lease)?)
    }
}
