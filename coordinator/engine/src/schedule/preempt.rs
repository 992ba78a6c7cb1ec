//! A bisect with nothing running takes a worker from another's speculation: the youngest of several steps.

use std::collections::HashSet;

use super::entries::Entries;
use super::fleet::Fleet;
use crate::bisect::loaded::Bisect;
use crate::bisect::pace::Timing;
use crate::effects::Effects;
use crate::event::Lease;
use crate::ids::{BisectId, LeaseId, Time, WorkerName};
use crate::ledger::Step;
use crate::plan::next;

/// An agent, and one of its rigs or its own slots.
type Site<'a> = (&'a WorkerName, Option<&'a WorkerName>);

fn site(lease: &Lease) -> Site<'_> {
    (&lease.agent, lease.rig.as_ref())
}

pub fn make_room(id: &BisectId, entries: &mut Entries, fleet: &Fleet, now: Time, effects: &mut Effects) {
    if let Some(lease) = victim(&entries.by_id[id].bisect, entries, fleet, now)
        && let Some(entry) = entries.of_lease_mut(lease)
    {
        entry.cancel(lease, fleet, effects);
    }
}

fn victim(bisect: &Bisect, entries: &Entries, fleet: &Fleet, now: Time) -> Option<LeaseId> {
    if !bisect.is_running() || !bisect.ledger.steps.is_idle() {
        return None;
    }
    let all = || entries.by_id.values().map(|entry| &entry.bisect);
    let spare: Vec<&Step> = all().flat_map(|other| spare_steps(other, now)).collect();
    if spare.is_empty() {
        return None;
    }

    let mut workers = fleet.workers(bisect.active().spec());
    let cancelled = all()
        .flat_map(|other| other.ledger.steps.running())
        .filter(|step| step.live.cancelling);
    let soon_free: HashSet<Site> = cancelled.map(|step| site(&step.lease)).collect();
    if workers
        .iter()
        .any(|worker| soon_free.contains(&(worker.agent, worker.rig)))
    {
        return None;
    }
    let can_be_freed: HashSet<Site> = spare.iter().map(|step| site(&step.lease)).collect();
    for worker in &mut workers {
        worker.free = usize::from(can_be_freed.contains(&(worker.agent, worker.rig)));
    }
    let wanted = next::step(bisect, &workers, now)?.lease;
    let there = spare.into_iter().filter(|step| site(&step.lease) == site(&wanted));
    Some(there.max_by_key(|step| step.started)?.lease.id)
}

/// A search can spare all but its oldest step, and a halted bisect the builds that it makes ahead.
fn spare_steps(bisect: &Bisect, now: Time) -> impl Iterator<Item = &Step> {
    let is_spare = move |&(place, step): &(usize, &Step)| {
        if bisect.is_running() {
            place > 0 && Timing::of(&bisect.ledger, step.lease.work).is_far_from_done(step, now)
        } else {
            step.lease.is_build()
        }
    };
    let awaited = bisect.ledger.steps.iter().filter(|step| step.is_awaited());
    awaited.enumerate().filter(is_spare).map(|(_, step)| step)
}
