//! What an admitted visitor sees and does. It all goes through the gRPC services.

use std::sync::Arc;

use anyhow::{Context, Result};
use polysect_client::{answers, facts};
use polysect_proto::{Answer, BisectId, Connection, Empty, ResumeRequest, State, Status, WorkerList};

use crate::local::{self, LocalRuns};

#[derive(Clone)]
pub struct Viewer {
    pub connection: Connection,
    /// None for a fleet.
    local: Option<Arc<dyn LocalRuns>>,
}

impl Viewer {
    pub fn new(connection: Connection, local: Option<Arc<dyn LocalRuns>>) -> Self {
        Self { connection, local }
    }

    pub fn is_local(&self) -> bool {
        self.local.is_some()
    }

    /// A connection to the process that is running a local bisect.
    fn live_run(&self, id: &str) -> Option<Connection> {
        let socket = self.local.as_ref()?.socket(id)?;
        Some(polysect_proto::connect_local(&socket))
    }

    pub async fn status(&self, id: &str) -> Result<Status> {
        if let Some(run) = self.live_run(id)
            && let Ok(status) = peek(&run, id).await
        {
            return Ok(status);
        }
        let saved = peek(&self.connection, id).await?;
        let is_idle = self.local.as_ref().is_some_and(|runs| runs.socket(id).is_none());
        Ok(if is_idle { facts::as_interrupted(saved) } else { saved })
    }

    /// Those that wait for a person come first, then those that are running.
    pub async fn bisects(&self) -> Result<Vec<Status>> {
        let mut all = self.connection.bisects().list(Empty {}).await?.into_inner().bisects;
        for status in &mut all {
            // Only the process that runs a local bisect knows how far it is.
            if self.is_local() && status.state() == State::Running {
                *status = self.status(&status.id).await?;
            }
        }
        all.sort_by_key(|status| (!facts::needs_a_person(status), status.state() != State::Running));
        Ok(all)
    }

    pub async fn workers(&self, bisects: &[Status]) -> WorkerList {
        let unfinished = bisects.iter().filter(|status| facts::is_unfinished(status));
        let mut coordinators: Vec<_> = unfinished.filter_map(|status| self.live_run(&status.id)).collect();
        coordinators.push(self.connection.clone());

        let mut all = WorkerList::default();
        for coordinator in coordinators {
            if let Ok(reply) = coordinator.admin().list_workers(Empty {}).await {
                let listed = reply.into_inner();
                all.workers.extend(listed.workers);
                all.pools.extend(listed.pools);
            }
        }
        all
    }

    /// With no answers, it resumes the bisect. Returns a sentence for each thing that the answers contradict.
    pub async fn answer(&self, id: &str, answers: &[Answer]) -> Result<Vec<String>> {
        match (self.live_run(id), &self.local) {
            (Some(run), _) => answer_over(&run, id, answers).await,
            (None, Some(runs)) => self.answer_idle(&**runs, id, answers).await,
            (None, None) => answer_over(&self.connection, id, answers).await,
        }
    }

    async fn answer_idle(&self, runs: &dyn LocalRuns, id: &str, answers: &[Answer]) -> Result<Vec<String>> {
        let mut objections = Vec::new();
        for answer in answers {
            objections.extend(local::answer(runs, id, answer).await?);
        }
        // An undo can bring a halt back. That question is to be asked again, and resuming would drop it.
        let saved = peek(&self.connection, id).await?;
        if answers.is_empty() || saved.state() == State::Running {
            local::resume(runs, id).await?;
        }
        Ok(objections)
    }
}

/// Uses Watch, because Get would lock a local bisect and so keep `resume` from it.
async fn peek(connection: &Connection, id: &str) -> Result<Status> {
    let request = BisectId { id: id.to_owned() };
    let mut statuses = connection.bisects().watch(request).await?.into_inner();
    statuses.message().await?.context("the coordinator sent nothing")
}

async fn answer_over(connection: &Connection, id: &str, given: &[Answer]) -> Result<Vec<String>> {
    if given.is_empty() {
        let request = ResumeRequest {
            id: id.to_owned(),
            ..ResumeRequest::default()
        };
        connection.bisects().resume(request).await?;
    }
    let mut objections = Vec::new();
    for answer in given {
        let status = answers::send(connection, id, answer.kind(), &answer.commit).await?;
        // The first change only confirms the answer.
        objections.extend(status.changes.into_iter().skip(1));
    }
    Ok(objections)
}
