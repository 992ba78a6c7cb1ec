//! The service for agents. Each call but Join reaches only what its lease needs.

use std::collections::HashSet;
use std::path::Path;

use polysect_engine::{Input, LeaseId, StreamId, WorkerName};
use polysect_proto::fleet_server::Fleet;
use polysect_proto::from_agent::Message;
use polysect_proto::{ArtifactPiece, BlobRequest, Chunk, Empty, FilePiece, FromAgent, PackRequest, ToAgent};
use polysect_store::mirror::{Manifest, Mirror};
use polysect_store::{blocking, chunks, files, limits};
use polysect_text::bytes;
use tokio::io::AsyncWriteExt;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Request, Response, Result, Status, Streaming};

use super::context::Service;
use super::streams::{Replies, Reply, download, failed, first, upload};
use crate::shell::workers::Access;
use crate::trust::Revoked;
use crate::wire::agents::{read_heartbeat, read_hello};
use crate::wire::outcome::read_report;

const LOGS: [&str; 2] = ["build.log", "test.log"];

impl Service {
    async fn access(&self, lease: u64) -> Result<Access> {
        self.owner.ask(move |shell| shell.access(LeaseId(lease))).await
    }
}

fn input(message: FromAgent, agent: WorkerName, stream: StreamId) -> Option<Input> {
    match message.message? {
        Message::Heartbeat(heartbeat) => Some(Input::Heartbeat {
            agent,
            stream,
            steps: read_heartbeat(heartbeat),
        }),
        Message::Report(report) => Some(Input::Report {
            agent,
            report: read_report(report),
        }),
        Message::Hello(_) => None,
    }
}

#[tonic::async_trait]
impl Fleet for Service {
    type JoinStream = Replies<ToAgent>;
    type GetBlobStream = Replies<Chunk>;
    type GetPackStream = Replies<Chunk>;

    async fn join(&self, request: Request<Streaming<FromAgent>>) -> Reply<Self::JoinStream> {
        let revoked = Revoked::of(&request);
        let mut messages = request.into_inner();
        let Some(Message::Hello(hello)) = first(&mut messages).await?.message else {
            return Err(Status::failed_precondition("an agent must say Hello first"));
        };
        let hello = read_hello(hello)?;
        let agent = hello.name.clone();
        let (sender, receiver) = tokio::sync::mpsc::unbounded_channel();
        // The shell ends the stream by dropping the sender, so this one must be weak.
        let weak_sender = sender.downgrade();
        let owner = self.owner.clone();
        let stream = owner.ask(move |shell| shell.join(hello, sender)).await?;
        tokio::spawn(async move {
            while let Some(Ok(Some(message))) = revoked.run_until_cancelled(messages.message()).await {
                if let Some(input) = input(message, agent.clone(), stream) {
                    owner.tell(move |shell| shell.give(input));
                }
            }
            if let Some(sender) = weak_sender.upgrade().filter(|_| revoked.is_cancelled()) {
                drop(sender.send(Err(Revoked::status())));
            }
            owner.tell(move |shell| shell.left(agent, stream));
        });
        Ok(Response::new(Box::pin(UnboundedReceiverStream::new(receiver))))
    }

    async fn get_blob(&self, request: Request<BlobRequest>) -> Reply<Self::GetBlobStream> {
        let BlobRequest { lease, digest } = request.into_inner();
        let Access { spec, lease, .. } = self.access(lease).await?;
        let is_overlay = (lease.all_overlays()).any(|overlay| overlay.content.split(' ').next() == Some(&digest));
        let store = if is_overlay || spec.blobs().any(|blob| blob == digest) {
            &self.stores.blobs
        } else if lease.artifact == digest {
            &self.stores.artifacts
        } else {
            return Err(Status::not_found("the lease names no such blob"));
        };
        download(chunks::from_file(store.path(&digest).map_err(failed)?))
    }

    async fn get_pack(&self, request: Request<PackRequest>) -> Reply<Self::GetPackStream> {
        let PackRequest { lease, wanted } = request.into_inner();
        let spec = self.access(lease).await?.spec;
        let service = self.clone();
        let pack = blocking(move || {
            let source = spec.source();
            let manifest = Manifest::read(&service.stores.blobs.path(&source.manifest)?)?;
            Ok(Mirror::open(&service.state.mirrors(), &source.key)?.pack(&manifest, &wanted))
        });
        download(chunks::from_command(pack.await.map_err(failed)?))
    }

    async fn put_artifact(&self, request: Request<Streaming<ArtifactPiece>>) -> Reply<Empty> {
        let mut pieces = request.into_inner();
        let ArtifactPiece { lease, digest, data } = first(&mut pieces).await?;
        let artifact = digest.clone();
        self.owner
            .ask(move |shell| shell.allow_upload(LeaseId(lease), artifact))
            .await?;
        if self.stores.artifacts.find(&digest).is_none() {
            let data = upload(data, pieces, |piece| piece.data);
            chunks::into_blob(&self.stores.artifacts, digest, limits::ARTIFACT, data)
                .await
                .map_err(failed)?;
        }
        Ok(Response::new(Empty {}))
    }

    async fn put_files(&self, request: Request<Streaming<FilePiece>>) -> Reply<Empty> {
        let mut pieces = request.into_inner();
        let first_piece = first(&mut pieces).await?;
        let access = self.access(first_piece.lease).await?;
        let folder = self.state.step(access.bisect.as_str(), access.number);
        files::remove(&folder).map_err(failed)?;
        store_files(&folder, first_piece, pieces).await?;
        Ok(Response::new(Empty {}))
    }
}

async fn store_files(folder: &Path, first_piece: FilePiece, mut pieces: Streaming<FilePiece>) -> Result<()> {
    let mut names = HashSet::new();
    let mut total = 0;
    let mut next = Some(first_piece);
    while let Some(name) = next.as_ref().map(|piece| piece.name.clone()) {
        let is_kept_file = name
            .strip_prefix("out/")
            .is_some_and(|name| files::is_plain(Path::new(name)));
        if !(is_kept_file || LOGS.contains(&&*name)) || !names.insert(name.clone()) {
            return Err(Status::invalid_argument(format!("a step cannot store `{name}`")));
        }
        let path = folder.join(&name);
        files::private_dir(path.parent().unwrap_or(folder)).map_err(failed)?;
        let mut file = tokio::fs::File::create(path).await.map_err(failed)?;
        while let Some(piece) = next.take_if(|piece| piece.name == name) {
            total += piece.data.len() as u64;
            if total > limits::STEP_FILES || names.len() > limits::KEPT_FILES + LOGS.len() {
                let limit = format!("{} in {} files", bytes(limits::STEP_FILES), limits::KEPT_FILES);
                return Err(Status::resource_exhausted(format!("a step may store {limit}")));
            }
            file.write_all(&piece.data).await.map_err(failed)?;
            next = pieces.message().await?;
        }
        file.flush().await.map_err(failed)?;
    }
    Ok(())
}
