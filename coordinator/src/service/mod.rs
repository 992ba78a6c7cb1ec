//! The gRPC services. They check what comes in, move bulk data, and leave every decision to the scheduler.

mod admin;
mod bisects;
mod fleet;
mod learning;
mod spec;

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::{Arc, Mutex};

use polysect_proto::{Chunk, Spec};
use polysect_store::{blocking, chunks};
use tokio_stream::{Stream, StreamExt};
use tonic::{Response, Status, Streaming};

pub use admin::Admin;

use crate::StateDir;
use crate::bisect::Stores;
use crate::owner::Owner;
use crate::range::Range;

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

#[derive(Clone)]
pub enum Scope {
    /// Each bisect is locked while it is loaded, and its lock names this socket.
    Local {
        socket: Option<PathBuf>,
    },
    Fleet,
}

#[derive(Clone)]
pub struct Service {
    pub owner: Owner,
    pub state: StateDir,
    pub stores: Stores,
    pub scope: Scope,
    /// The keys of the models that label, by their URLs.
    pub label_keys: Arc<Mutex<HashMap<String, String>>>,
}

fn failed(error: io::Error) -> Status {
    match error.kind() {
        io::ErrorKind::FileTooLarge => Status::resource_exhausted(error.to_string()),
        io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => Status::invalid_argument(error.to_string()),
        io::ErrorKind::NotFound => Status::not_found(error.to_string()),
        _ => Status::internal(format!("the coordinator failed: {error}")),
    }
}

fn chunked(chunks: chunks::Chunks) -> Reply<Replies<Chunk>> {
    Ok(Response::new(Box::pin(
        chunks.map(|chunk| chunk.map(|data| Chunk { data }).map_err(failed)),
    )))
}

async fn first<M>(pieces: &mut Streaming<M>) -> Result<M, Status> {
    pieces
        .message()
        .await?
        .ok_or_else(|| Status::invalid_argument("the stream is empty"))
}

/// The data of an upload whose first piece has been read already.
fn upload<M>(
    start: Vec<u8>,
    rest: Streaming<M>,
    data: impl Fn(M) -> Vec<u8>,
) -> impl Stream<Item = io::Result<Vec<u8>>> + Unpin {
    tokio_stream::once(Ok(start)).chain(chunks::received(rest, data))
}

impl Service {
    async fn range(&self, spec: &Spec) -> Result<Range, Status> {
        let (mirrors, spec) = (self.state.mirrors(), spec.clone());
        Ok(blocking(move || Range::load(&mirrors, &spec)).await?)
    }

    async fn lock(&self, id: &str) -> Result<Option<File>, Status> {
        let Scope::Local { socket } = self.scope.clone() else {
            return Ok(None);
        };
        let (state, id) = (self.state.clone(), id.to_owned());
        let lock = blocking(move || state.lock(&id, socket.as_deref()))
            .await
            .map_err(failed)?;
        lock.map(Some)
            .ok_or_else(|| Status::unavailable("another polysect is working on this bisect"))
    }

    /// Makes sure that the scheduler has the bisect.
    pub async fn load(&self, id: &str) -> Result<(), Status> {
        let name = id.to_owned();
        if self
            .owner
            .ask(move |scheduler| scheduler.status(&name).map(|_| scheduler.keep(&name)))
            .await?
        {
            return Ok(());
        }
        let (lock, name) = (self.lock(id).await?, id.to_owned());
        let ledger = self.owner.ask(move |scheduler| scheduler.ledger(&name)).await?;
        let (range, id) = (self.range(&ledger.spec).await?, id.to_owned());
        // Read again: another call may have loaded it, changed it and let it go in the meantime.
        self.owner
            .ask(move |scheduler| match scheduler.ledger(&id)? {
                latest if latest.spec == ledger.spec => scheduler.adopt(id, latest, range, lock),
                _ => Err(Status::unavailable("the bisect has just been changed; try again")),
            })
            .await
    }
}
