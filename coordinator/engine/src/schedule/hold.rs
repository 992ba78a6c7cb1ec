//! Free slots wait a little for steps that are about to end.
//!
//! Probes that start together cut the range into equal parts. Started one by one, each on a part of the news, they
//! take an extra round.

use crate::bisect::pace::Timing;
use crate::event::Work;
use crate::ids::Time;
use crate::ledger::Ledger;

#[derive(Default)]
pub struct Hold {
    since: Option<Time>,
}

impl Hold {
    /// When to fill the free slots, if not now.
    pub fn until(&mut self, ledger: &Ledger, now: Time) -> Option<Time> {
        let timing = Timing::of(ledger, Work::Both);
        let mut running = ledger.steps.running().filter(|step| step.lease.work == Work::Both);
        if !running.any(|step| step.live.cancelling || timing.about_to_end(step, now).is_some()) {
            self.since = None;
            return None;
        }
        let until = *self.since.get_or_insert(now) + timing.grace_ms();
        (now < until).then_some(until)
    }
}
