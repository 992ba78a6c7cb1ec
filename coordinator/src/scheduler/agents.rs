//! What agents tell the scheduler.

use polysect_proto::event::What;
use polysect_proto::{Grant, Heartbeat, Hello, Outcome, Phase, Report, Spec, Worker, fault, short, to_agent};
use tonic::Status;

use super::Scheduler;
use crate::fleet::Orders;
use crate::journal::JournalError;

/// What a lease's holder may reach.
pub struct Access {
    pub bisect: String,
    pub number: usize,
    pub grant: Grant,
    pub spec: Spec,
}

impl Scheduler {
    /// Returns the number of the agent's stream.
    pub fn join(&mut self, hello: Hello, orders: Orders) -> Result<u64, Status> {
        let (name, claimed) = (hello.name.clone(), hello.leases.clone());
        let (stream, lost) = self.fleet.join(hello, orders, self.now)?;
        lost.into_iter().for_each(|lease| self.lose(lease));
        for lease in claimed {
            self.inbox
                .retain(|(agent, report)| agent.is_some() || report.lease != lease);
            let entry = self.leases.get(&lease).and_then(|id| self.bisects.get_mut(id));
            let step = entry
                .as_ref()
                .and_then(|entry| entry.bisect.ledger.step(lease))
                .filter(|step| step.grant.agent == name && step.takes_report());
            let wanted = step.is_some_and(|step| !step.cancelling);
            if let Some((grant, open)) = step.map(|step| (step.grant.clone(), step.is_open())) {
                self.fleet.assign(&grant, self.now);
                if let (false, Some(entry)) = (open, entry) {
                    entry.bisect.record(&mut self.journal, self.now, What::Grant(grant))?;
                }
            }
            if !wanted {
                self.fleet.send(&name, to_agent::Message::Cancel(lease));
            }
        }
        self.stirred = true;
        Ok(stream)
    }

    pub fn left(&mut self, name: &str, stream: u64) {
        self.fleet.left(name, stream, self.now);
        self.stirred = true;
    }

    pub fn heartbeat(&mut self, name: &str, stream: u64, beat: &Heartbeat) {
        self.fleet.heard(name, stream, self.now);
        for (&lease, &phase) in &beat.phases {
            let Some(entry) = self.leases.get(&lease).and_then(|id| self.bisects.get_mut(id)) else {
                continue;
            };
            let (step, phase) = (
                entry.bisect.ledger.step_mut(lease),
                Phase::try_from(phase).unwrap_or_default(),
            );
            let tail = beat
                .tails
                .get(&lease)
                .filter(|tail| tail.len() <= 1 << 14)
                .cloned()
                .unwrap_or_default();
            let is_news = |step: &&mut crate::bisect::Step| {
                step.grant.agent == name && phase != Phase::Unspecified && (step.phase, &step.tail) != (phase, &tail)
            };
            if let Some(step) = step.filter(is_news) {
                (step.phase, step.tail, entry.changed) = (phase, tail, true);
            }
        }
    }

    pub fn report(&mut self, name: &str, report: Report) {
        self.inbox.push((Some(name.to_owned()), report));
        self.stirred = true;
    }

    pub(super) fn lose(&mut self, lease: u64) {
        if self
            .bisect_of(lease)
            .and_then(|bisect| bisect.ledger.step(lease))
            .is_some_and(|step| step.is_open())
        {
            let outcome = Outcome::faulted(Phase::Unspecified, fault::Kind::AgentLost, "its agent went away");
            self.inbox.push((
                None,
                Report {
                    lease,
                    outcome: Some(outcome),
                },
            ));
        }
    }

    /// Records what is in the inbox. Returns the receipts that are due, and whether anything was built.
    pub(super) fn take_reports(&mut self) -> (Vec<(String, u64)>, bool) {
        let (mut receipts, mut built) = (Vec::new(), false);
        for (agent, report) in std::mem::take(&mut self.inbox) {
            match self.take_report(agent.as_deref(), &report) {
                Ok(made) => {
                    built |= made;
                    receipts.extend(agent.map(|agent| (agent, report.lease)));
                }
                Err(error) => {
                    tracing::error!("a result waits to be recorded: {error}");
                    self.metrics.journal_errors.inc();
                    self.inbox.push((agent, report));
                }
            }
        }
        receipts
            .iter()
            .for_each(|(agent, lease)| self.fleet.release(agent, *lease));
        (receipts, built)
    }

    fn take_report(&mut self, agent: Option<&str>, report: &Report) -> Result<bool, JournalError> {
        let Some(entry) = self.leases.get(&report.lease).and_then(|id| self.bisects.get_mut(id)) else {
            return Ok(false);
        };
        let expected = |step: &&crate::bisect::Step| {
            agent.map_or(step.is_open(), |agent| step.takes_report() && step.grant.agent == agent)
        };
        let Some(grant) = entry
            .bisect
            .ledger
            .step(report.lease)
            .filter(expected)
            .map(|step| step.grant.clone())
        else {
            return Ok(false);
        };
        entry
            .bisect
            .record(&mut self.journal, self.now, What::Report(report.clone()))?;
        self.uploads.remove(&report.lease);
        if let Some((step, outcome)) = entry.bisect.ledger.step(report.lease).zip(report.outcome.as_ref()) {
            self.metrics.step(grant.work(), outcome, step.duration());
            let (bisect, end) = (&entry.bisect.id, crate::metrics::ending(outcome));
            tracing::info!(
                bisect,
                commit = short(&grant.commit),
                worker = grant.worker(),
                end,
                ms = step.duration(),
                "a step has ended"
            );
        }
        match report.outcome.as_ref().and_then(Outcome::fault) {
            None => drop(self.fleet.faults.remove(grant.worker())),
            Some(fault)
                if matches!(
                    fault.kind(),
                    fault::Kind::Cancelled | fault::Kind::AgentLost | fault::Kind::RigBusy
                ) => {}
            Some(fault) => drop(
                self.fleet
                    .faults
                    .insert(grant.worker().to_owned(), fault.message.clone()),
            ),
        }
        let made = entry
            .bisect
            .ledger
            .step(report.lease)
            .and_then(|step| entry.bisect.made(step));
        made.iter()
            .try_for_each(|build| self.journal.put_build(&grant.build_key, build))?;
        Ok(made.is_some())
    }

    pub fn access(&self, lease: u64) -> Result<Access, Status> {
        let access = self.bisect_of(lease).and_then(|bisect| {
            let index = bisect
                .ledger
                .index(lease)
                .filter(|&index| bisect.ledger.steps[index].takes_report())?;
            Some(Access {
                bisect: bisect.id.clone(),
                number: index + 1,
                grant: bisect.ledger.steps[index].grant.clone(),
                spec: bisect.spec().clone(),
            })
        });
        access.ok_or_else(|| Status::not_found("no such lease is open"))
    }

    /// Keeps the artifact from eviction until the lease is reported.
    pub fn uploading(&mut self, lease: u64, digest: String) {
        self.uploads.insert(lease, digest);
    }

    pub fn workers(&self) -> Vec<Worker> {
        self.fleet.workers(|lease| {
            self.bisect_of(lease).and_then(|bisect| {
                Some(format!(
                    "{} {}",
                    bisect.id,
                    short(&bisect.ledger.step(lease)?.grant.commit)
                ))
            })
        })
    }

    pub fn set_drained(&mut self, name: String, drained: bool) -> Result<(), Status> {
        if !self.fleet.knows(&name) {
            return Err(Status::not_found(format!(
                "there is no worker named {name}; `polysect workers` lists them"
            )));
        }
        self.journal.set_drained(&name, drained)?;
        self.fleet.set_drained(name, drained);
        self.stirred = true;
        Ok(())
    }
}
