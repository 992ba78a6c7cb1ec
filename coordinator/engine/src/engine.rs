//! The engine's one entry point: [`Engine::handle`].

use std::collections::HashSet;

use crate::effects::{Action, Announcement, Effects};
use crate::event::Event;
use crate::ids::{AdviceId, BisectId, CallId, Time};
use crate::input::{Advice, Command, Input, Load};
use crate::queries::Queries;
use crate::reply::Refusal;
use crate::schedule::agents::{AgentDesk, DueReceipt};
use crate::schedule::entries::Entries;
use crate::schedule::entry::{Entry, TICK_MS};
use crate::schedule::errands::AdviceIds;
use crate::schedule::fleet::Fleet;
use crate::schedule::lease_ids::LeaseIds;
use crate::schedule::share::Sharing;

pub struct Engine {
    fleet: Fleet,
    entries: Entries,
    receipts: Vec<DueReceipt>,
    lease_ids: LeaseIds,
    advice_ids: AdviceIds,
    paused: bool,
    needs_planning: bool,
    wake_at: Time,
}

impl Engine {
    /// Lease ids are made from `secret`. It must be random, and new for each start, so that no id comes twice.
    pub fn new(secret: [u8; 32]) -> Self {
        Self {
            fleet: Fleet::default(),
            entries: Entries::default(),
            receipts: Vec::new(),
            lease_ids: LeaseIds::new(secret),
            advice_ids: AdviceIds::default(),
            paused: false,
            needs_planning: true,
            wake_at: 0,
        }
    }

    /// Most inputs are only noted. The next [`Input::Tick`] plans for all of them together.
    pub fn handle(&mut self, now: Time, input: Input) -> Effects {
        let mut output = Effects {
            wake_at: self.wake_at,
            ..Effects::default()
        };
        let effects = &mut output;
        self.needs_planning |= !matches!(
            input,
            Input::Tick | Input::Heartbeat { .. } | Input::MissingArtifacts(_)
        );
        match input {
            Input::Tick => self.tick(now, effects),
            Input::Load(load) => self.load(*load, now, effects),
            Input::Unload(id) => self.unload(&id, effects),
            Input::Call { call, bisect, command } => self.call(call, bisect, command, effects),

            Input::Joined { stream, hello } => self.agents(now, effects).join(*hello, stream),
            Input::Heartbeat { agent, stream, steps } => self.agents(now, effects).heartbeat(&agent, stream, steps),
            Input::Report { agent, report } => self.agents(now, effects).report(agent, report),
            Input::Left { agent, stream } => self.fleet.left(&agent, stream, now),
            Input::Forget(agent) => {
                let leases = self.fleet.forget(&agent);
                self.agents(now, effects).lose(leases);
            }
            Input::SetDrained { worker, drained } => self.fleet.set_drained(worker, drained),
            Input::SetPaused(paused) => self.paused = paused,

            Input::LookedUp { bisect, lookup, answer } => {
                if let Some(entry) = self.entries.by_id.get_mut(&bisect) {
                    entry.bisect.looked_up(lookup, answer);
                }
            }
            Input::Advised { bisect, id, advice } => self.advised(&bisect, id, advice, now, effects),
            Input::Delivered(announcement) => self.delivered(announcement, now, effects),
            Input::MissingArtifacts(missing) => self.set_missing(&missing),
        }
        self.wake_at = output.wake_at;
        output
    }

    /// Questions that change nothing.
    pub fn queries(&self) -> Queries<'_> {
        Queries::new(&self.fleet, &self.entries)
    }

    fn tick(&mut self, now: Time, effects: &mut Effects) {
        if std::mem::take(&mut self.needs_planning) || now >= self.wake_at {
            effects.wake_at = now + TICK_MS;
            self.plan(now, effects);
        }
        for (id, entry) in self
            .entries
            .by_id
            .iter_mut()
            .filter(|(_, entry)| entry.bisect.is_settled())
        {
            if std::mem::take(&mut entry.changed) {
                effects.actions.push(Action::Publish(id.clone()));
            }
            // A client may end the process as soon as it has its reply, so the status is published first.
            entry.calls.reply(id, effects);
        }
    }

    fn plan(&mut self, now: Time, effects: &mut Effects) {
        let lost = self.fleet.expire(now, effects);
        self.agents(now, effects).lose(lost);
        for entry in self.entries.by_id.values_mut() {
            entry.calls.carry_out(&mut entry.bisect, now, effects);
            if entry.needs_review(&self.fleet, now) {
                entry.review(&self.fleet, now, effects);
            }
        }
        self.agents(now, effects).send_receipts();

        if !self.paused {
            let Self {
                fleet,
                entries,
                lease_ids,
                ..
            } = self;
            Sharing {
                fleet,
                entries,
                lease_ids,
                now,
                effects,
            }
            .share_out();
        }
        for entry in self
            .entries
            .by_id
            .values_mut()
            .filter(|entry| entry.bisect.is_settled())
        {
            effects.wake_by(entry.reviewed.look_again);
            if !entry.changed {
                continue;
            }
            entry.errands.send(&entry.bisect, &mut self.advice_ids, effects);
            // The explanation belongs in the message.
            if !entry.errands.is_explaining(&entry.bisect) {
                entry.announcer.announce(&mut entry.bisect, now, effects);
            }
        }
    }

    fn agents<'a>(&'a mut self, now: Time, effects: &'a mut Effects) -> AgentDesk<'a> {
        AgentDesk {
            fleet: &mut self.fleet,
            entries: &mut self.entries,
            receipts: &mut self.receipts,
            now,
            effects,
        }
    }

    fn load(&mut self, load: Load, now: Time, effects: &mut Effects) {
        if self.entries.by_id.contains_key(&load.id) {
            return;
        }
        let mut lost = Vec::new();
        for step in load.ledger.steps.running() {
            if load.steps_are_lost {
                lost.push(step.lease.id);
            } else {
                self.fleet.assign(&step.lease, now);
            }
        }
        self.entries.insert(Entry::new(load, &self.fleet, now));
        self.agents(now, effects).lose(lost);
    }

    /// A bisect that a client is waiting for stays.
    fn unload(&mut self, id: &BisectId, effects: &mut Effects) {
        let is_unused = self
            .entries
            .by_id
            .get(id)
            .is_some_and(|entry| entry.calls.is_empty() && !entry.changed);
        if is_unused && let Some(entry) = self.entries.remove(id) {
            entry.errands.stop_all(effects);
        }
    }

    fn call(&mut self, call: CallId, bisect: BisectId, command: Command, effects: &mut Effects) {
        let Some(entry) = self.entries.by_id.get_mut(&bisect) else {
            effects.actions.push(Action::Reply {
                call,
                bisect,
                reply: Err(Refusal::NotLoaded),
            });
            return;
        };
        entry.errands.consults |= matches!(command, Command::Resume(_));
        entry.changed = true;
        entry.calls.add(call, command);
    }

    fn advised(&mut self, bisect: &BisectId, id: AdviceId, advice: Advice, now: Time, effects: &mut Effects) {
        if let Some(entry) = self.entries.by_id.get_mut(bisect)
            && entry.errands.finish(id)
        {
            entry.changed = true;
            match advice {
                Advice::Hint(hint) => entry.bisect.record(Event::Hint(hint), now, effects),
                Advice::Opinion(opinion) => entry.bisect.record(Event::Opinion(opinion), now, effects),
                Advice::None => {}
            }
        }
    }

    fn delivered(&mut self, announcement: Announcement, now: Time, effects: &mut Effects) {
        if let Some(entry) = self.entries.by_id.get_mut(&announcement.bisect)
            && entry.bisect.ledger.announced.name == announcement.name
        {
            entry.changed = true;
            entry
                .bisect
                .record(Event::Delivered(announcement.channel), now, effects);
        }
    }

    fn set_missing(&mut self, missing: &HashSet<String>) {
        for entry in self.entries.by_id.values_mut() {
            if entry.bisect.shelf.set_missing(&entry.bisect.ledger, missing) {
                entry.reviewed.nothing_to_start = None;
                self.needs_planning = true;
            }
        }
    }
}
