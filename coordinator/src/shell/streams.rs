//! The open streams to agents.

use std::collections::HashMap;

use polysect_engine::{StreamId, ToAgent, WorkerName};
use tokio::sync::mpsc::UnboundedSender;
use tonic::Status;

use crate::wire::agents::write_message;

pub type Sender = UnboundedSender<Result<polysect_proto::ToAgent, Status>>;

#[derive(Default)]
pub struct Streams {
    by_agent: HashMap<WorkerName, (StreamId, Sender)>,
    opened: u64,
}

impl Streams {
    /// Ends the agent's earlier stream.
    pub fn open(&mut self, agent: WorkerName, sender: Sender) -> StreamId {
        self.opened += 1;
        let stream = StreamId(self.opened);
        self.by_agent.insert(agent, (stream, sender));
        stream
    }

    pub fn is_open(&self, agent: &WorkerName) -> bool {
        self.by_agent.get(agent).is_some_and(|(_, sender)| !sender.is_closed())
    }

    pub fn send(&self, agent: &WorkerName, stream: StreamId, message: ToAgent) {
        if let Some(sender) = self.sender(agent, stream) {
            drop(sender.send(Ok(write_message(message))));
        }
    }

    /// None if it has been closed or replaced. The stream ends when its sender is dropped.
    pub fn close(&mut self, agent: &WorkerName, stream: StreamId) -> Option<Sender> {
        self.sender(agent, stream)?;
        self.close_any(agent)
    }

    pub fn close_any(&mut self, agent: &WorkerName) -> Option<Sender> {
        self.by_agent.remove(agent).map(|(_, sender)| sender)
    }

    fn sender(&self, agent: &WorkerName, stream: StreamId) -> Option<&Sender> {
        self.by_agent
            .get(agent)
            .filter(|(current, _)| *current == stream)
            .map(|(_, sender)| sender)
    }
}
