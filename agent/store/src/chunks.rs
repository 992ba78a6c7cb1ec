//! Moving bulk data over gRPC in chunks, in bounded memory.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_stream::{Stream, StreamExt};

use crate::blobs::Blobs;
use crate::limits;
use crate::thread::blocking;

const CHUNK_BYTES: usize = 256 << 10;

pub type Chunks = ReceiverStream<io::Result<Vec<u8>>>;

type Sender = mpsc::Sender<io::Result<Vec<u8>>>;

async fn send_all(mut reader: impl AsyncRead + Unpin, sender: &Sender) -> io::Result<()> {
    loop {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        if reader.read_buf(&mut chunk).await? == 0 {
            return Ok(());
        }
        sender.send(Ok(chunk)).await.map_err(|_| io::ErrorKind::BrokenPipe)?;
    }
}

/// Runs `work` in a task of its own. If it fails, its error is the stream's last item.
fn spawn<F: Future<Output = io::Result<()>> + Send + 'static>(work: impl FnOnce(Sender) -> F) -> Chunks {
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

pub fn from_file(path: PathBuf) -> Chunks {
    spawn(|sender| async move { send_all(tokio::fs::File::open(path).await?, &sender).await })
}

/// A command's stdout. The command must read all of `input` before it writes much, or both sides will block.
pub fn from_command((command, input): (Command, Vec<u8>)) -> Chunks {
    spawn(|sender| async move {
        let mut child = start(command, Stdio::piped())?;
        child.stdin.take().expect("piped").write_all(&input).await?;
        send_all(child.stdout.take().expect("piped"), &sender).await?;
        finish(child).await
    })
}

/// Runs a command with the chunks as its input. It fails if they hold more than `limit` bytes.
pub async fn into_command(
    command: Command,
    limit: u64,
    mut chunks: impl Stream<Item = io::Result<Vec<u8>>> + Unpin,
) -> io::Result<()> {
    let mut child = start(command, Stdio::null())?;
    let mut stdin = child.stdin.take().expect("piped");
    let mut total = 0;
    while let Some(chunk) = chunks.try_next().await? {
        total += chunk.len() as u64;
        if total > limit {
            return Err(limits::exceeded(limit));
        }
        if stdin.write_all(&chunk).await.is_err() {
            // The command has stopped reading, and its status will say why.
            break;
        }
    }
    drop(stdin);
    finish(child).await
}

fn start(command: Command, stdout: Stdio) -> io::Result<Child> {
    let mut command = tokio::process::Command::from(command);
    command
        .stdin(Stdio::piped())
        .stdout(stdout)
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
}

async fn finish(child: Child) -> io::Result<()> {
    let output = child.wait_with_output().await?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(stderr.trim()));
    }
    Ok(())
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
    blocking(move || writer.finish(Some(&digest))).await?;
    Ok(())
}

/// The data of a gRPC stream's messages.
pub fn received<M>(
    messages: impl Stream<Item = Result<M, tonic::Status>> + Unpin,
    data: impl Fn(M) -> Vec<u8>,
) -> impl Stream<Item = io::Result<Vec<u8>>> + Unpin {
    messages.map(move |message| match message {
        Ok(message) => Ok(data(message)),
        Err(status) => Err(io::Error::other(polysect_proto::cause(&status))),
    })
}

/// The messages of an upload: `first`, then the chunks. A failed read ends it early. The receiver then sees that the
/// digest or the pack's checksum is wrong.
pub fn sent<M>(first: M, chunks: Chunks, message: impl Fn(Vec<u8>) -> M) -> impl Stream<Item = M> {
    let warn = |error: &io::Error| tracing::warn!("upload cut short: {error}");
    let readable = chunks.map_while(move |chunk| chunk.inspect_err(warn).ok());
    tokio_stream::once(first).chain(readable.map(message))
}
