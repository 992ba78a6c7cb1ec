//! The service for agents. Each call but Join reaches only what its lease needs.

use std::collections::HashSet;
use std::path::Path;

use polysect_proto::fleet_server::Fleet;
use polysect_proto::from_agent::Message;
use polysect_proto::{ArtifactPiece, BlobRequest, Chunk, Empty, FilePiece, FromAgent, PackRequest, ToAgent, Work};
use polysect_store::mirror::{Manifest, Mirror};
use polysect_store::{blocking, chunks, files, limits};
use polysect_text::bytes;
use tokio::io::AsyncWriteExt;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::{Replies, Reply, Service, chunked, failed, first, upload};
use crate::trust::Revoked;

#[tonic::async_trait]
impl Fleet for Service {
    type JoinStream = Replies<ToAgent>;
    type GetBlobStream = Replies<Chunk>;
    type GetPackStream = Replies<Chunk>;

    async fn join(&self, request: Request<Streaming<FromAgent>>) -> Reply<Self::JoinStream> {
        let (revoked, mut messages) = (Revoked::of(&request), request.into_inner());
        let Some(Message::Hello(hello)) = first(&mut messages).await?.message else {
            return Err(Status::failed_precondition("an agent must say Hello first"));
        };
        let (name, owner, (orders, receiver)) = (
            hello.name.clone(),
            self.owner.clone(),
            tokio::sync::mpsc::unbounded_channel(),
        );
        let last_word = orders.downgrade();
        let stream = owner.ask(move |scheduler| scheduler.join(hello, orders)).await?;
        tokio::spawn(async move {
            while let Some(Ok(Some(FromAgent { message }))) = revoked.run_until_cancelled(messages.message()).await {
                let name = name.clone();
                match message {
                    Some(Message::Heartbeat(beat)) => {
                        owner.tell(move |scheduler| scheduler.heartbeat(&name, stream, &beat))
                    }
                    Some(Message::Report(report)) => owner.tell(move |scheduler| scheduler.report(&name, report)),
                    _ => {}
                }
            }
            if let Some(orders) = last_word.upgrade().filter(|_| revoked.is_cancelled()) {
                drop(orders.send(Err(Revoked::status())));
            }
            owner.tell(move |scheduler| scheduler.left(&name, stream));
        });
        Ok(Response::new(Box::pin(UnboundedReceiverStream::new(receiver))))
    }

    async fn get_blob(&self, request: Request<BlobRequest>) -> Reply<Self::GetBlobStream> {
        let BlobRequest { lease, digest } = request.into_inner();
        let access = self.owner.ask(move |scheduler| scheduler.access(lease)).await?;
        let mut named = access
            .spec
            .blobs()
            .chain(access.grant.overlays.iter().map(|overlay| overlay.content.as_str()));
        let store = match named.any(|other| other == digest) {
            true => &self.stores.blobs,
            false if access.grant.artifact == digest => &self.stores.artifacts,
            false => return Err(Status::not_found("the lease names no such blob")),
        };
        chunked(chunks::from_file(store.path(&digest).map_err(failed)?))
    }

    async fn get_pack(&self, request: Request<PackRequest>) -> Reply<Self::GetPackStream> {
        let PackRequest { lease, wanted } = request.into_inner();
        let (source, service) = (
            self.owner
                .ask(move |scheduler| scheduler.access(lease))
                .await?
                .spec
                .source()
                .clone(),
            self.clone(),
        );
        let pack = blocking(move || {
            let manifest = Manifest::read(&service.stores.blobs.path(&source.manifest)?)?;
            Ok(Mirror::open(&service.state.mirrors(), &source.key)?.pack(&manifest, &wanted))
        });
        chunked(chunks::from_command(pack.await.map_err(failed)?))
    }

    async fn put_artifact(&self, request: Request<Streaming<ArtifactPiece>>) -> Reply<Empty> {
        let mut pieces = request.into_inner();
        let ArtifactPiece { lease, digest, data } = first(&mut pieces).await?;
        let name = digest.clone();
        let allowed = self
            .owner
            .ask(move |scheduler| match scheduler.access(lease)?.grant.work() {
                Work::Build => {
                    scheduler.uploading(lease, name);
                    Ok(())
                }
                _ => Err(Status::invalid_argument("the lease is not for a build")),
            });
        allowed.await?;
        if self.stores.artifacts.find(&digest).is_none() {
            chunks::into_blob(
                &self.stores.artifacts,
                digest,
                limits::ARTIFACT,
                upload(data, pieces, |piece| piece.data),
            )
            .await
            .map_err(failed)?;
        }
        Ok(Response::new(Empty {}))
    }

    async fn put_files(&self, request: Request<Streaming<FilePiece>>) -> Reply<Empty> {
        let mut pieces = request.into_inner();
        let mut next = Some(first(&mut pieces).await?);
        let lease = next.as_ref().map_or(0, |piece| piece.lease);
        let access = self.owner.ask(move |scheduler| scheduler.access(lease)).await?;
        let folder = self.state.step(&access.bisect, access.number);
        files::remove(&folder).map_err(failed)?;
        let (mut names, mut total) = (HashSet::new(), 0);
        while let Some(name) = next.as_ref().map(|piece| piece.name.clone()) {
            let kept = name
                .strip_prefix("out/")
                .is_some_and(|name| files::is_plain(Path::new(name)));
            if !(kept || name == "build.log" || name == "test.log") || !names.insert(name.clone()) {
                return Err(Status::invalid_argument(format!("a step cannot store `{name}`")));
            }
            let path = folder.join(&name);
            files::private_dir(path.parent().unwrap_or(&folder)).map_err(failed)?;
            let mut file = tokio::fs::File::create(path).await.map_err(failed)?;
            while let Some(piece) = next.take_if(|piece| piece.name == name) {
                total += piece.data.len() as u64;
                if total > limits::STEP_FILES || names.len() > limits::KEPT_FILES + 2 {
                    return Err(Status::resource_exhausted(format!(
                        "a step may store {} in {} files",
                        bytes(limits::STEP_FILES),
                        limits::KEPT_FILES
                    )));
                }
                file.write_all(&piece.data).await.map_err(failed)?;
                next = pieces.message().await?;
            }
            file.flush().await.map_err(failed)?;
        }
        Ok(Response::new(Empty {}))
    }
}
