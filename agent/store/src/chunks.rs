//! Moving bulk data over gRPC in chunks, in bounded memory.

use std::io::{self, Write};
use std::process::Stdio;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_stream::{Stream, StreamExt};

use crate::blobs::Blobs;
use crate::blocking;

const CHUNK: usize = 256 << 10;

pub type Chunks = ReceiverStream<io::Result<Vec<u8>>>;

async fn pump(mut reader: impl AsyncRead + Unpin, sender: &mpsc::Sender<io::Result<Vec<u8>>>) -> io::Result<()> {
    loop {
        let mut chunk = Vec::with_capacity(CHUNK);
        if reader.read_buf(&mut chunk).await? == 0 {
            return Ok(());
        }
        sender.send(Ok(chunk)).await.map_err(|_| io::ErrorKind::BrokenPipe)?;
    }
}

fn spawn<F: Future<Output = io::Result<()>> + Send + 'static>(
    work: impl FnOnce(mpsc::Sender<io::Result<Vec<u8>>>) -> F,
) -> Chunks {
    let (sender, receiver) = mpsc::channel(4);
    let work = work(sender.clone());
    tokio::spawn(async move {
        if let Err(error) = work.await {
            // Nobody is left to tell if the receiver has gone.
            let _ = sender.send(Err(error)).await;
        }
    });
    ReceiverStream::new(receiver)
}

pub fn from_file(path: std::path::PathBuf) -> Chunks {
    spawn(|sender| async move { pump(tokio::fs::File::open(path).await?, &sender).await })
}

/// What a command writes when given `input`, which it must read whole before it writes much.
pub fn from_command((command, input): (std::process::Command, Vec<u8>)) -> Chunks {
    spawn(|sender| async move {
        let mut child = start(command, Stdio::piped())?;
        child.stdin.take().expect("piped").write_all(&input).await?;
        pump(child.stdout.take().expect("piped"), &sender).await?;
        finish(child).await
    })
}

/// Feeds a command at most `limit` bytes.
pub async fn into_command(
    command: std::process::Command,
    limit: u64,
    mut chunks: impl Stream<Item = io::Result<Vec<u8>>> + Unpin,
) -> io::Result<()> {
    let mut child = start(command, Stdio::null())?;
    let (mut stdin, mut total) = (child.stdin.take().expect("piped"), 0);
    while let Some(chunk) = chunks.try_next().await? {
        total += chunk.len() as u64;
        if total > limit {
            let message = format!("it is larger than the limit of {}", polysect_text::bytes(limit));
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
        }
        if stdin.write_all(&chunk).await.is_err() {
            break;
        }
    }
    drop(stdin);
    finish(child).await
}

fn start(command: std::process::Command, stdout: Stdio) -> io::Result<tokio::process::Child> {
    let mut command = tokio::process::Command::from(command);
    command
        .stdin(Stdio::piped())
        .stdout(stdout)
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
}

async fn finish(child: tokio::process::Child) -> io::Result<()> {
    let output = child.wait_with_output().await?;
    match output.status.success() {
        true => Ok(()),
        false => Err(io::Error::other(
            String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        )),
    }
}

/// Stores a blob of at most `limit` bytes, which must have this digest.
pub async fn into_blob(
    blobs: &Blobs,
    digest: String,
    limit: u64,
    mut chunks: impl Stream<Item = io::Result<Vec<u8>>> + Unpin,
) -> io::Result<()> {
    let mut writer = blobs.writer(limit)?;
    while let Some(chunk) = chunks.try_next().await? {
        writer = blocking(move || writer.write_all(&chunk).map(|()| writer)).await?;
    }
    blocking(move || writer.finish(Some(&digest))).await.map(drop)
}

/// The data of a gRPC stream's messages.
pub fn received<M>(
    messages: impl Stream<Item = Result<M, tonic::Status>> + Unpin,
    data: impl Fn(M) -> Vec<u8>,
) -> impl Stream<Item = io::Result<Vec<u8>>> + Unpin {
    messages.map(move |message| {
        message
            .map(&data)
            .map_err(|status| io::Error::other(polysect_proto::cause(&status)))
    })
}

/// The messages of an upload: `first`, then the chunks. A failed read ends it early, which the other end
/// notices by the digest or by the pack's checksum.
pub fn sent<M>(first: M, chunks: Chunks, message: impl Fn(Vec<u8>) -> M) -> impl Stream<Item = M> {
    let readable = chunks.map_while(|chunk| {
        chunk
            .inspect_err(|error| tracing::warn!("upload cut short: {error}"))
            .ok()
    });
    tokio_stream::once(first).chain(readable.map(message))
}
