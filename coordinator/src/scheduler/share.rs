//! Sharing the workers out: the bisect with the fewest running steps is served first.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use polysect_proto::event::What;
use polysect_proto::{Lease, to_agent};

use super::{Scheduler, cancel};
use crate::bisect::{Bisect, Step};
use crate::journal::JournalError;

/// Greater for fewer running steps, and then for a longer wait.
fn need(bisect: &Bisect) -> Reverse<(usize, u64)> {
    Reverse((
        bisect.ledger.open_steps().count(),
        bisect.ledger.steps.last().map_or(0, |step| step.started),
    ))
}

impl Scheduler {
    pub(super) fn share_out(&mut self) -> Result<(), JournalError> {
        let mut hungry = BinaryHeap::new();
        for (id, entry) in self
            .bisects
            .iter_mut()
            .filter(|(_, entry)| entry.bisect.is_open() && !entry.bisect.has_no_test())
        {
            let held = entry.bisect.hold_until(self.now);
            self.wake_at = held
                .into_iter()
                .chain(entry.bisect.rests_until(self.now))
                .fold(self.wake_at, u64::min);
            hungry.extend(held.is_none().then(|| (need(&entry.bisect), id.clone())));
        }
        let mut kinds = self.fleet.kinds_with_room();
        while let Some((_, id)) = hungry.pop() {
            if self.serve(&id, &kinds)? {
                kinds = self.fleet.kinds_with_room();
                hungry.push((need(&self.bisects[&id].bisect), id));
            } else {
                self.make_room(&id);
            }
        }
        // A halted bisect gets only what no other wants.
        let halted = self.bisects.iter().filter(|(_, entry)| entry.bisect.builds_ahead());
        for id in halted.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            while self.serve(&id, &kinds)? {
                kinds = self.fleet.kinds_with_room();
            }
        }
        Ok(())
    }

    /// Starts the bisect's most useful step, if it has one that a free worker can take. `kinds` are as in the fleet's
    /// `kinds_with_room`: they mostly show that there is none, without a look at every agent.
    fn serve(&mut self, id: &str, kinds: &[String]) -> Result<bool, JournalError> {
        let (entry, now) = (self.bisects.get_mut(id).expect("a loaded bisect"), self.now);
        let mut on_offer = self.fleet.seats_among(kinds, entry.bisect.spec());
        on_offer.retain(|seat| seat.free > 0);
        if on_offer.is_empty() {
            return Ok(false);
        }
        if entry.met.is_none_or(|(version, _)| version != self.fleet.version) {
            entry.review(&self.fleet, &mut self.journal, now)?;
        }
        let (bisect, mut hasher) = (&mut entry.bisect, DefaultHasher::new());
        (bisect.ledger.turns, bisect.rests_until(now), self.fleet.version).hash(&mut hasher);
        // With no step running, whether it has stalled depends on every worker.
        if bisect.tells_workers_apart() || bisect.ledger.open_steps().next().is_none() {
            self.fleet.seats(bisect.spec()).hash(&mut hasher);
        } else {
            on_offer
                .iter()
                .map(|seat| (seat.builds, seat.tests, seat.rig))
                .collect::<BTreeSet<_>>()
                .hash(&mut hasher);
        }
        if entry.spent == Some(hasher.finish()) {
            return Ok(false);
        }
        let seats = self.fleet.seats(bisect.spec());
        let Some(mut order) = bisect.next(&seats, now) else {
            entry.spent = Some(hasher.finish());
            let idle = bisect.ledger.open_steps().next().is_none()
                && bisect.waiting.is_empty()
                && bisect.rests_until(now).is_none();
            if idle && bisect.is_open() && seats.iter().all(|seat| seat.free > 0) {
                bisect.record(&mut self.journal, now, What::Halted(bisect.stalled()))?;
                entry.review(&self.fleet, &mut self.journal, now)?;
            }
            return Ok(false);
        };
        order.grant.lease = crate::random_lease();
        bisect.record(&mut self.journal, now, What::Grant(order.grant.clone()))?;
        entry.changed = true;
        let lease: Lease = bisect.lease(&order);
        self.leases.insert(lease.id, id.to_owned());
        self.fleet.assign(&order.grant, now);
        self.fleet.send(&order.grant.agent, to_agent::Message::Lease(lease));
        Ok(true)
    }

    /// A bisect with nothing running takes a worker from another's speculation: the youngest of several steps.
    fn make_room(&mut self, id: &str) {
        let bisect = &self.bisects[id].bisect;
        if !bisect.is_open() || bisect.ledger.open_steps().next().is_some() {
            return;
        }
        let (mut spare, mut freeing) = (Vec::<(&String, &Step)>::new(), Vec::new());
        for (other, entry) in &self.bisects {
            freeing.extend(entry.bisect.ledger.open_steps().filter(|step| step.cancelling));
            let live = entry.bisect.ledger.open_steps().filter(|step| step.is_live());
            let is_spare = |place: usize, step: &Step| match entry.bisect.is_open() {
                true => place > 0 && entry.bisect.is_far_from_done(step, self.now),
                false => step.grant.work() == polysect_proto::Work::Build,
            };
            spare.extend(
                live.enumerate()
                    .filter(|(place, step)| is_spare(*place, step))
                    .map(|(_, step)| step)
                    .map(|step| (other, step)),
            );
        }
        if spare.is_empty() {
            return;
        }
        let freeing: HashSet<_> = freeing
            .iter()
            .map(|step| (&*step.grant.agent, &*step.grant.rig))
            .collect();
        let mut seats = self.fleet.seats(bisect.spec());
        if seats.iter().any(|seat| freeing.contains(&(seat.agent, seat.rig))) {
            return;
        }
        let taken: HashSet<_> = spare
            .iter()
            .map(|(_, step)| (&*step.grant.agent, &*step.grant.rig))
            .collect();
        seats
            .iter_mut()
            .for_each(|seat| seat.free = usize::from(taken.contains(&(seat.agent, seat.rig))));
        let Some(order) = bisect.next(&seats, self.now) else {
            return;
        };
        let there = spare
            .into_iter()
            .filter(|(_, step)| (&step.grant.agent, &step.grant.rig) == (&order.grant.agent, &order.grant.rig));
        if let Some((other, lease)) = there
            .max_by_key(|(_, step)| step.started)
            .map(|(other, step)| (other.clone(), step.grant.lease))
        {
            cancel(
                &self.fleet,
                &mut self.bisects.get_mut(&other).expect("a loaded bisect").bisect,
                lease,
            );
        }
    }
}
