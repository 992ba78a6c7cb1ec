//! Uploads and downloads, and their errors.

use std::io;
use std::pin::Pin;

use polysect_proto::Chunk;
use polysect_store::chunks;
use tokio_stream::{Stream, StreamExt};
use tonic::{Response, Status, Streaming};

pub type Reply<T> = Result<Response<T>, Status>;
pub type Replies<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

pub fn failed(error: io::Error) -> Status {
    match error.kind() {
        io::ErrorKind::FileTooLarge => Status::resource_exhausted(error.to_string()),
        io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => Status::invalid_argument(error.to_string()),
        io::ErrorKind::NotFound => Status::not_found(error.to_string()),
        _ => Status::internal(format!("the coordinator failed: {error}")),
    }
}

pub fn download(chunks: chunks::Chunks) -> Reply<Replies<Chunk>> {
    let messages = chunks.map(|chunk| chunk.map(|data| Chunk { data }).map_err(failed));
    Ok(Response::new(Box::pin(messages)))
}

pub async fn first<M>(pieces: &mut Streaming<M>) -> Result<M, Status> {
    pieces
        .message()
        .await?
        .ok_or_else(|| Status::invalid_argument("the stream is empty"))
}

/// The data of an upload whose first piece has been read already.
pub fn upload<M>(
    start: Vec<u8>,
    rest: Streaming<M>,
    data: impl Fn(M) -> Vec<u8>,
) -> impl Stream<Item = io::Result<Vec<u8>>> + Unpin {
    tokio_stream::once(Ok(start)).chain(chunks::received(rest, data))
}
