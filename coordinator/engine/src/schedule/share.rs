//! Sharing the workers out. The bisect with the fewest running steps is served first.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::hash::{DefaultHasher, Hash, Hasher};

use polysect_search::{Node, Trouble};

use super::entries::Entries;
use super::entry::Entry;
use super::fleet::Fleet;
use super::lease_ids::LeaseIds;
use super::preempt;
use crate::bisect::loaded::Bisect;
use crate::bisect::troubles;
use crate::effects::{Assignment, Effects, ToAgent};
use crate::event::Event;
use crate::ids::{BisectId, Time, WorkerName};
use crate::plan::steps::PlannedStep;
use crate::plan::worker::Worker;
use crate::plan::{ahead, next};

/// The least is served first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    running: usize,
    last_started: Time,
    id: Reverse<BisectId>,
}

impl Rank {
    fn of(bisect: &Bisect) -> Self {
        let steps = &bisect.ledger.steps;
        Self {
            running: steps.running().count(),
            last_started: steps.last().map_or(0, |step| step.started),
            id: Reverse(bisect.id.clone()),
        }
    }
}

/// One round of giving steps to the free workers.
pub struct Sharing<'a> {
    pub fleet: &'a mut Fleet,
    pub entries: &'a mut Entries,
    pub lease_ids: &'a mut LeaseIds,
    pub now: Time,
    pub effects: &'a mut Effects,
}

impl Sharing<'_> {
    pub fn share_out(&mut self) {
        let mut queue = self.queue();
        let mut kinds = self.fleet.kinds_with_room();
        while let Some(Reverse(Rank { id: Reverse(id), .. })) = queue.pop() {
            if self.serve(&id, &kinds) {
                kinds = self.fleet.kinds_with_room();
                queue.push(Reverse(Rank::of(&self.entries.by_id[&id].bisect)));
            } else {
                preempt::make_room(&id, self.entries, self.fleet, self.now, self.effects);
            }
        }

        // A halted bisect gets only what no other wants.
        let halted = self
            .entries
            .by_id
            .iter()
            .filter(|(_, entry)| ahead::is_wanted(&entry.bisect));
        for id in halted.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            while self.serve(&id, &kinds) {
                kinds = self.fleet.kinds_with_room();
            }
        }
    }

    fn queue(&mut self) -> BinaryHeap<Reverse<Rank>> {
        let mut queue = BinaryHeap::new();
        for entry in self.entries.by_id.values_mut().filter(|entry| entry.is_searching()) {
            let paused_until = entry.bisect.active().view.conclusion.paused_until(self.now);
            let held_until = entry.hold.until(&entry.bisect.ledger, self.now).max(paused_until);
            self.effects.wake_by(held_until);
            self.effects.wake_by(entry.bisect.health().next_retry(self.now));
            if held_until.is_none() {
                queue.push(Reverse(Rank::of(&entry.bisect)));
            }
        }
        queue
    }

    /// Starts the bisect's most useful step, if a free worker can take it. `kinds` are the fleet's kinds with room,
    /// which mostly show that none can, without a look at every agent.
    fn serve(&mut self, id: &BisectId, kinds: &[WorkerName]) -> bool {
        let entry = self.entries.by_id.get_mut(id).expect("the bisect is loaded");
        let mut free = self.fleet.workers_among(kinds, entry.bisect.active().spec());
        free.retain(|worker| worker.free > 0);
        if free.is_empty() {
            return false;
        }
        if entry.reviewed.fleet != Some(self.fleet.version) {
            entry.review(self.fleet, self.now, self.effects);
        }
        let situation = Some(situation(&entry.bisect, self.fleet, &free, self.now));
        if entry.reviewed.nothing_to_start == situation {
            return false;
        }

        let workers = self.fleet.workers(entry.bisect.active().spec());
        let Some(step) = next::step(&entry.bisect, &workers, self.now) else {
            entry.reviewed.nothing_to_start = situation;
            if has_stalled(entry, &workers, self.now) {
                let halted = troubles::halt(
                    entry.bisect.active().case(),
                    entry.bisect.active().assessment(),
                    Trouble::Undecided,
                );
                entry.bisect.record(Event::Halted(halted), self.now, self.effects);
                entry.review(self.fleet, self.now, self.effects);
            }
            return false;
        };
        self.start(id, step);
        true
    }

    fn start(&mut self, id: &BisectId, step: PlannedStep) {
        let PlannedStep {
            mut lease,
            node,
            leftovers,
            reuse,
        } = step;
        lease.id = self.lease_ids.make();
        self.entries.by_lease.insert(lease.id, id.clone());
        self.fleet.assign(&lease, self.now);

        let entry = self.entries.by_id.get_mut(id).expect("the bisect is loaded");
        entry.changed = true;
        let bisect = &mut entry.bisect;
        bisect.record(Event::Lease(lease.clone()), self.now, self.effects);
        let agent = lease.agent.clone();
        let assignment = Assignment {
            tests: if lease.is_build() {
                Vec::new()
            } else {
                tests_for(bisect, node)
            },
            bisect: id.clone(),
            spec: bisect.ledger.spec.clone(),
            lease,
            leftovers,
            position: bisect.active().case().range.position(node),
            held: ahead::held(bisect),
            reuse,
        };
        self.fleet.send(&agent, ToAgent::Lease(assignment.into()), self.effects);
    }
}

/// The tests of a suite that a run is to report. Empty means all.
fn tests_for(bisect: &Bisect, node: Node) -> Vec<String> {
    match (&bisect.view.many, &bisect.active().range.inner) {
        (Some(_), Some(inner)) if !bisect.view.focus().aim.needs_whole_suite => Vec::from_iter(
            inner
                .reference
                .test
                .map(|test| bisect.ledger.tests.name(test).to_owned()),
        ),
        (Some(many), None) => many.tests_for(bisect.case(), node),
        _ => Vec::new(),
    }
}

/// A digest of all that decides whether the bisect has a step to start.
fn situation(bisect: &Bisect, fleet: &Fleet, free: &[Worker], now: Time) -> u64 {
    let mut hasher = DefaultHasher::new();
    (bisect.ledger.turns, bisect.health().next_retry(now), fleet.version).hash(&mut hasher);
    // With no step running, whether it has stalled depends on every worker.
    if next::tells_workers_apart(bisect) || bisect.ledger.steps.is_idle() {
        fleet.workers(bisect.active().spec()).hash(&mut hasher);
    } else {
        let roles: BTreeSet<_> = free
            .iter()
            .map(|worker| (worker.builds, worker.tests, worker.rig))
            .collect();
        roles.hash(&mut hasher);
    }
    hasher.finish()
}

/// Whether a search that has nothing to start has nothing to wait for either.
fn has_stalled(entry: &Entry, workers: &[Worker], now: Time) -> bool {
    entry.is_searching()
        && entry.bisect.ledger.steps.is_idle()
        && entry.waiting.is_none()
        && entry.bisect.health().next_retry(now).is_none()
        && workers.iter().all(|worker| worker.free > 0)
}
