//! What agents say, and what follows when they fall silent. Reports may come late, twice or never.

use super::entries::Entries;
use super::fleet::Fleet;
use crate::effects::{Action, Effects, Record, ToAgent};
use crate::event::{Event, Report};
use crate::hello::Hello;
use crate::ids::{LeaseId, StreamId, Time, WorkerName};
use crate::input::StepProgress;
use crate::outcome::{AGENT_VANISHED, FaultKind, Outcome, Phase};
use crate::plan::ahead;
use crate::stored_build::StoredBuild;

/// A report that has yet to be acknowledged.
pub struct DueReceipt {
    agent: WorkerName,
    lease: LeaseId,
}

/// Handles one input from the agents.
pub struct AgentDesk<'a> {
    pub fleet: &'a mut Fleet,
    pub entries: &'a mut Entries,
    pub receipts: &'a mut Vec<DueReceipt>,
    pub now: Time,
    pub effects: &'a mut Effects,
}

impl AgentDesk<'_> {
    pub fn join(&mut self, hello: Hello, stream: StreamId) {
        let agent = hello.name.clone();
        let claimed = hello.leases.clone();
        let lost = self.fleet.join(hello, stream, self.now);
        self.lose(lost);
        for lease in claimed {
            if !self.reclaim(&agent, lease) {
                self.fleet.send(&agent, ToAgent::Cancel(lease), self.effects);
            }
        }
    }

    /// Gives the lease back to an agent that still has it. Returns whether its result is wanted.
    fn reclaim(&mut self, agent: &WorkerName, lease: LeaseId) -> bool {
        let Some(entry) = self.entries.of_lease_mut(lease) else {
            return false;
        };
        let step = entry.bisect.ledger.steps.find(lease);
        let Some(step) = step.filter(|step| step.lease.agent == *agent && step.takes_report()) else {
            return false;
        };
        let is_wanted = !step.live.cancelling;
        self.fleet.assign(&step.lease, self.now);
        if !step.is_running() {
            entry
                .bisect
                .record(Event::Lease(step.lease.clone()), self.now, self.effects);
        }
        is_wanted
    }

    pub fn heartbeat(&mut self, agent: &WorkerName, stream: StreamId, steps: Vec<StepProgress>) {
        self.fleet.heard(agent, stream, self.now);
        for StepProgress {
            lease,
            phase,
            tail,
            leaving,
        } in steps
        {
            if let Some(entry) = self.entries.of_lease_mut(lease)
                && let Some(step) = entry.bisect.ledger.steps.find_mut(lease)
                && step.lease.agent == *agent
                && (phase != Phase::Unknown || leaving)
            {
                step.live.leaving = leaving;
                entry.changed |= step.live.phase != phase || step.live.tail != tail;
                step.live.phase = phase;
                step.live.tail = tail;
            }
        }
    }

    /// A report that is not expected changes nothing, and gets its receipt too.
    pub fn report(&mut self, agent: WorkerName, report: Report) {
        let lease = report.lease;
        let step = self
            .entries
            .of_lease(lease)
            .and_then(|entry| entry.bisect.ledger.steps.find(lease));
        if step.is_some_and(|step| step.takes_report() && step.lease.agent == agent) {
            self.record(report);
        }
        self.receipts.push(DueReceipt { agent, lease });
    }

    /// Ends the steps of an agent that has gone. If it comes back after all, its reports still count.
    pub fn lose(&mut self, leases: Vec<LeaseId>) {
        for lease in leases {
            let step = self
                .entries
                .of_lease(lease)
                .and_then(|entry| entry.bisect.ledger.steps.find(lease));
            if let Some(step) = step.filter(|step| step.is_running()) {
                let message = if step.live.leaving {
                    "its agent was stopped"
                } else {
                    AGENT_VANISHED
                };
                let outcome = Outcome::faulted(Phase::Unknown, FaultKind::AgentLost, message);
                self.record(Report {
                    lease,
                    outcome: outcome.into(),
                });
            }
        }
    }

    fn record(&mut self, report: Report) {
        let lease = report.lease;
        let bisect = &mut self.entries.of_lease_mut(lease).expect("the caller found it").bisect;
        bisect.record(Event::Report(report), self.now, self.effects);
        let step = bisect.ledger.steps.find(lease).expect("the caller found it");
        if let Some(outcome) = &step.outcome {
            self.fleet.note_outcome(step.lease.worker(), outcome);
        }
        if let Some(build) = StoredBuild::made_by(step, bisect.spec()) {
            self.effects.records.push(Record::Build {
                key: step.lease.build_key.clone(),
                build,
            });
            self.effects.actions.push(Action::EvictArtifacts);
        }
    }

    /// A receipt frees the worker. It says whether to hold the checkout, so it waits until the bisect's state is known.
    pub fn send_receipts(&mut self) {
        for receipt in std::mem::take(self.receipts) {
            let DueReceipt { ref agent, lease } = receipt;
            let bisect = self.entries.of_lease(lease).map(|entry| &entry.bisect);
            if bisect.is_some_and(|bisect| !bisect.is_settled()) {
                self.receipts.push(receipt);
                continue;
            }
            let hold = bisect.is_some_and(|bisect| ahead::must_hold(bisect, lease));
            let step = bisect.and_then(|bisect| bisect.ledger.steps.find(lease));
            if step.is_some_and(|step| !step.takes_report()) {
                self.entries.by_lease.remove(&lease);
            }
            self.fleet.release(agent, lease);
            self.fleet.send(agent, ToAgent::Receipt { lease, hold }, self.effects);
        }
    }
}
