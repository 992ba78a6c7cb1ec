//! The service for clients.

use std::fs;
use std::path::{Path, PathBuf};

use polysect_proto::bisects_server::Bisects;
use polysect_proto::{
    AnswerRequest, BisectId, BlobPiece, Chunk, Empty, FileRequest, Missing, Outcome, PackPiece, Report, ResumeRequest,
    Source, Spec, StartRequest, State, StatusList,
};
use polysect_store::mirror::{Manifest, Mirror};
use polysect_store::scan::Scanner;
use polysect_store::{blocking, chunks, files, limits};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::WatchStream;
use tonic::{Request, Response, Status, Streaming};

use super::{Replies, Reply, Scope, Service, chunked, failed, first, spec, upload};
use crate::bisect::{Bisect, Change};
use crate::trust::Revoked;

/// Looks for the spec's patterns in stored logs. A step that printed nothing has no log.
fn reread(spec: &Spec, unread: Vec<(u64, PathBuf)>) -> Vec<Report> {
    let read = |(lease, folder): (u64, PathBuf)| {
        let (mut scanner, mut outcome, log) = (
            Scanner::new(spec.steps().patterns()).ok()?,
            Outcome::default(),
            folder.join("test.log"),
        );
        scanner.feed(&if log.exists() { fs::read(log).ok()? } else { Vec::new() });
        scanner.finish(&mut outcome.readings);
        Some(Report {
            lease,
            outcome: Some(outcome),
        })
    };
    unread.into_iter().filter_map(read).collect()
}

impl Service {
    async fn change(&self, id: &str, spec: Spec) -> Result<Option<Change>, Status> {
        let name = id.to_owned();
        let ledger = self.owner.ask(move |scheduler| scheduler.ledger(&name)).await?;
        if spec == ledger.spec {
            return Ok(None);
        }
        spec::check(&spec, &self.stores.blobs)?;
        let (range, unread) = (
            self.range(&spec).await?,
            Bisect::unread(&ledger, &spec, |number| self.state.step(id, number)),
        );
        Ok(Some(
            blocking(move || Change {
                rereads: reread(&spec, unread),
                spec,
                range,
            })
            .await,
        ))
    }
}

#[tonic::async_trait]
impl Bisects for Service {
    type WatchStream = Replies<polysect_proto::Status>;
    type GetFileStream = Replies<Chunk>;

    async fn put_blob(&self, request: Request<Streaming<BlobPiece>>) -> Reply<Empty> {
        let mut pieces = request.into_inner();
        let BlobPiece { digest, data } = first(&mut pieces).await?;
        if self.stores.blobs.find(&digest).is_none() {
            chunks::into_blob(
                &self.stores.blobs,
                digest,
                limits::CARRIED,
                upload(data, pieces, |piece| piece.data),
            )
            .await
            .map_err(failed)?;
        }
        Ok(Response::new(Empty {}))
    }

    async fn find_missing(&self, request: Request<Source>) -> Reply<Missing> {
        let (source, service) = (request.into_inner(), self.clone());
        let wanted = blocking(move || {
            let mirror = Mirror::open(&service.state.mirrors(), &source.key)?;
            mirror.set_shallow(&source.shallow)?;
            mirror
                .missing(&Manifest::read(&service.stores.blobs.path(&source.manifest)?)?)
                .map_err(std::io::Error::other)
        });
        Ok(Response::new(Missing {
            wanted: wanted.await.map_err(failed)?,
        }))
    }

    async fn put_pack(&self, request: Request<Streaming<PackPiece>>) -> Reply<Empty> {
        let mut pieces = request.into_inner();
        let PackPiece { key, data } = first(&mut pieces).await?;
        let mirror = Mirror::open(&self.state.mirrors(), &key).map_err(failed)?;
        mirror
            .unpack(upload(data, pieces, |piece| piece.data))
            .await
            .map_err(failed)?;
        Ok(Response::new(Empty {}))
    }

    async fn start(&self, request: Request<StartRequest>) -> Reply<polysect_proto::Status> {
        let StartRequest {
            spec,
            answers,
            model_key,
        } = request.into_inner();
        let spec = spec.unwrap_or_default();
        spec::check(&spec, &self.stores.blobs)?;
        let range = self.range(&spec).await?;
        let id = self.owner.ask(|scheduler| scheduler.new_id()).await?;
        let lock = self.lock(&id).await?;
        self.owner
            .ask(move |scheduler| {
                scheduler.keep_key(&id, &spec, model_key);
                scheduler.start(id, spec, range, answers, lock)
            })
            .await
            .map(Response::new)
    }

    async fn resume(&self, request: Request<ResumeRequest>) -> Reply<polysect_proto::Status> {
        let ResumeRequest { id, spec, model_key } = request.into_inner();
        if let Some((id, spec)) = spec.clone().map(|spec| (id.clone(), spec)) {
            self.owner
                .tell(move |scheduler| scheduler.keep_key(&id, &spec, model_key));
        }
        let change = match spec {
            Some(spec) => self.change(&id, spec).await?,
            None => None,
        };
        self.load(&id).await?;
        self.owner
            .ask(move |scheduler| scheduler.resume(&id, change))
            .await
            .map(Response::new)
    }

    async fn get(&self, request: Request<BisectId>) -> Reply<polysect_proto::Status> {
        let id = request.into_inner().id;
        let status = || {
            let id = id.clone();
            self.owner.ask(move |scheduler| scheduler.status(&id))
        };
        // A local run that was cut short has saved no status since it started.
        let saved = status().await?;
        if matches!(self.scope, Scope::Fleet) || saved.state() != State::Running && !saved.busy {
            return Ok(Response::new(saved));
        }
        match self.load(&id).await {
            Err(busy) if busy.code() == tonic::Code::Unavailable => Err(busy),
            Err(_) => Ok(Response::new(saved)),
            Ok(()) => status().await.map(Response::new),
        }
    }

    async fn watch(&self, request: Request<BisectId>) -> Reply<Self::WatchStream> {
        let (revoked, id) = (Revoked::of(&request), request.into_inner().id);
        let mut statuses = WatchStream::new(self.owner.ask(move |scheduler| scheduler.watch(&id)).await?);
        let (sender, receiver) = tokio::sync::mpsc::channel(1);
        tokio::spawn(async move {
            loop {
                let next = tokio::select! {
                    Some(status) = statuses.next() => Ok(polysect_proto::Status::clone(&status)),
                    () = revoked.cancelled() => Err(Revoked::status()),
                    () = sender.closed() => return,
                };
                let last = next.is_err();
                if sender.send(next).await.is_err() || last {
                    return;
                }
            }
        });
        Ok(Response::new(Box::pin(tokio_stream::wrappers::ReceiverStream::new(
            receiver,
        ))))
    }

    async fn list(&self, _: Request<Empty>) -> Reply<StatusList> {
        Ok(Response::new(StatusList {
            bisects: self.owner.ask(|scheduler| scheduler.list()).await?,
        }))
    }

    async fn answer(&self, request: Request<AnswerRequest>) -> Reply<polysect_proto::Status> {
        let AnswerRequest { id, answer } = request.into_inner();
        self.load(&id).await?;
        self.owner
            .ask(move |scheduler| scheduler.answer(&id, answer.unwrap_or_default()))
            .await
            .map(Response::new)
    }

    async fn cancel(&self, request: Request<BisectId>) -> Reply<polysect_proto::Status> {
        let id = request.into_inner().id;
        self.load(&id).await?;
        self.owner
            .ask(move |scheduler| scheduler.cancel(&id))
            .await
            .map(Response::new)
    }

    async fn get_file(&self, request: Request<FileRequest>) -> Reply<Self::GetFileStream> {
        let FileRequest { id, probe, name } = request.into_inner();
        let path = self.state.step(&id, probe as usize).join(&name);
        match files::is_name(&id) && files::is_plain(Path::new(&name)) && path.is_file() {
            true => chunked(chunks::from_file(path)),
            false => Err(Status::not_found(format!("step {probe} of bisect {id} has no {name}"))),
        }
    }
}
