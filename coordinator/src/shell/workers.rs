//! What agents, pools and operators ask of the shell about the fleet.

use std::collections::HashMap;

use polysect_engine::{BisectId, Hello, Input, Lease, LeaseId, StreamId, WorkerName};
use polysect_proto::Spec;
use tonic::{Result, Status};

use super::core::Shell;
use super::streams::Sender;
use crate::wire;

/// What a lease's holder may reach.
pub struct Access {
    pub bisect: BisectId,
    /// The step's number in its bisect.
    pub number: usize,
    pub lease: Lease,
    pub spec: Spec,
}

impl Shell {
    pub fn join(&mut self, hello: Hello, sender: Sender) -> Result<StreamId> {
        let name = &hello.name;
        if self.engine().has_namesake(&hello) && self.streams.is_open(name) {
            return Err(Status::already_exists(format!(
                "another agent is named {name}; give this one its own --name"
            )));
        }
        tracing::info!("{name} has joined");
        let stream = self.streams.open(name.clone(), sender);
        self.give(Input::Joined {
            stream,
            hello: hello.into(),
        });
        Ok(stream)
    }

    pub fn left(&mut self, agent: WorkerName, stream: StreamId) {
        if self.streams.close(&agent, stream).is_some() {
            tracing::info!("{agent} has left");
        }
        self.give(Input::Left { agent, stream });
    }

    pub fn access(&self, lease: LeaseId) -> Result<Access> {
        let open = self
            .engine()
            .open_step(lease)
            .ok_or_else(|| Status::not_found("no such lease is open"))?;
        Ok(Access {
            bisect: open.bisect.clone(),
            number: open.number,
            lease: open.step.lease.clone(),
            spec: wire::spec::write(open.spec),
        })
    }

    pub fn allow_upload(&mut self, lease: LeaseId, artifact: String) -> Result<()> {
        if !self.access(lease)?.lease.is_build() {
            return Err(Status::invalid_argument("the lease is not for a build"));
        }
        self.artifacts.keep_upload(lease, artifact);
        Ok(())
    }

    pub fn set_drained(&mut self, worker: WorkerName, drained: bool) -> Result<()> {
        if !self.engine().knows_worker(&worker) {
            return Err(Status::not_found(format!(
                "there is no worker named {worker}; `polysect workers` lists them"
            )));
        }
        self.journal.set_drained(worker.as_str(), drained)?;
        self.give(Input::SetDrained { worker, drained });
        Ok(())
    }

    /// Gives an idle agent no more steps, unless it is needed. Returns whether it may go.
    pub fn retire(&mut self, agent: WorkerName) -> bool {
        let can_spare = self.engine().can_spare(&agent);
        if can_spare {
            self.give(Input::SetDrained {
                worker: agent,
                drained: true,
            });
        }
        can_spare
    }

    /// For an agent that has been cancelled.
    pub fn forget(&mut self, agent: WorkerName) {
        self.streams.close_any(&agent);
        self.give(Input::Forget(agent));
    }

    /// Each note is to follow its bisect's reason for waiting.
    pub fn set_pool_notes(&mut self, mut notes: HashMap<BisectId, String>) {
        let mut changed = Vec::new();
        for (id, loaded) in &mut self.statuses.loaded {
            let note = notes.remove(id).unwrap_or_default();
            if note != loaded.pool_note {
                loaded.pool_note = note;
                changed.push(id.clone());
            }
        }
        self.catch_up();
        for id in &changed {
            self.publish(id);
        }
    }
}
