//! The service for clients.

use std::path::Path;

use polysect_engine::{BisectId, Command};
use polysect_proto::bisects_server::Bisects;
use polysect_proto::{
    self as proto, AnswerRequest, BlobPiece, Chunk, Empty, FileRequest, Missing, PackPiece, ResumeRequest, Source,
    StartRequest, State, StatusList,
};
use polysect_store::mirror::{Manifest, Mirror};
use polysect_store::{blocking, chunks, files, limits};
use prost::Message;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::{ReceiverStream, WatchStream};
use tonic::{Code, Request, Response, Result, Status, Streaming};

use super::context::{Scope, Service, kept};
use super::streams::{Replies, Reply, download, failed, first, upload};
use super::{reread, spec};
use crate::journal::bisects::StartKey;
use crate::shell::commands::{NewBisect, SpecChange};
use crate::trust::Revoked;
use crate::wire::events::read_answer;

const LONGEST_IDEMPOTENCY_KEY: usize = 255;

/// None if the request has no key.
fn start_key(request: &StartRequest) -> Result<Option<StartKey>> {
    let key = request.idempotency_key.clone();
    if key.len() > LONGEST_IDEMPOTENCY_KEY {
        return Err(Status::invalid_argument(format!(
            "an idempotency key may have {LONGEST_IDEMPOTENCY_KEY} bytes"
        )));
    }
    // The model's key is a secret, so not even a digest of it is stored.
    let asked = StartRequest {
        spec: request.spec.clone(),
        answers: request.answers.clone(),
        ..Default::default()
    };
    let digest = hex::encode(proto::fingerprint(&asked.encode_to_vec()));
    Ok((!key.is_empty()).then_some(StartKey { key, request: digest }))
}

impl Service {
    /// Starts the bisect, unless the same request has done so before.
    async fn start_once(&self, request: &StartRequest) -> Result<BisectId> {
        let start_key = start_key(request)?;
        if let Some(start) = start_key.clone()
            && let Some(earlier) = self.owner.ask(move |shell| shell.started_with(&start)).await?
        {
            self.keep_model_key(&earlier, request.spec.as_ref(), &request.model_key);
            self.load(&earlier).await?;
            return Ok(earlier);
        }
        let spec = spec::accept(&request.spec.clone().unwrap_or_default(), &self.stores.blobs)?;
        let history = self.history(&spec).await?;
        let id = self.owner.ask(|shell| shell.new_id()).await?;
        let lock = self.lock(&id).await?;
        self.keep_model_key(&id, request.spec.as_ref(), &request.model_key);
        let answers = request
            .answers
            .iter()
            .filter_map(|answer| read_answer(answer.clone()).ok())
            .collect();
        let new = NewBisect {
            id,
            spec,
            answers,
            history,
            lock,
            start_key,
        };
        self.owner.ask(move |shell| shell.start(new)).await
    }

    fn keep_model_key(&self, id: &BisectId, spec: Option<&proto::Spec>, key: &str) {
        if let Some(model) = spec.and_then(|spec| spec.model.as_ref()) {
            let (id, url, key) = (id.clone(), model.url.clone(), key.to_owned());
            self.owner.tell(move |shell| shell.chores.keep_model_key(id, url, key));
        }
    }

    /// None if the spec is the one that the bisect has.
    async fn spec_change(&self, id: &BisectId, spec: &proto::Spec) -> Result<Option<SpecChange>> {
        let ledger = self.ledger(id).await?;
        if *ledger.spec.encoded == spec.encode_to_vec() {
            return Ok(None);
        }
        let spec = spec::accept(spec, &self.stores.blobs)?;
        let history = self.history(&spec).await?;
        let (state, id) = (self.state.clone(), id.clone());
        let read = move || SpecChange {
            rereads: reread::logs(&state, id.as_str(), &ledger, &spec),
            spec,
            history,
        };
        Ok(Some(blocking(read).await))
    }
}

#[tonic::async_trait]
impl Bisects for Service {
    type WatchStream = Replies<proto::Status>;
    type GetFileStream = Replies<Chunk>;

    async fn put_blob(&self, request: Request<Streaming<BlobPiece>>) -> Reply<Empty> {
        let mut pieces = request.into_inner();
        let BlobPiece { digest, data } = first(&mut pieces).await?;
        if self.stores.blobs.find(&digest).is_none() {
            let data = upload(data, pieces, |piece| piece.data);
            chunks::into_blob(&self.stores.blobs, digest, limits::CARRIED, data)
                .await
                .map_err(failed)?;
        }
        Ok(Response::new(Empty {}))
    }

    async fn find_missing(&self, request: Request<Source>) -> Reply<Missing> {
        let source = request.into_inner();
        let service = self.clone();
        let wanted = blocking(move || {
            let mirror = Mirror::open(&service.state.mirrors(), &source.key)?;
            mirror.set_shallow(&source.shallow)?;
            let manifest = Manifest::read(&service.stores.blobs.path(&source.manifest)?)?;
            mirror.missing(&manifest).map_err(std::io::Error::other)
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

    async fn start(&self, request: Request<StartRequest>) -> Reply<proto::Status> {
        let id = self.start_once(request.get_ref()).await?;
        self.call(id, Command::Look).await.map(Response::new)
    }

    async fn resume(&self, request: Request<ResumeRequest>) -> Reply<proto::Status> {
        let ResumeRequest { id, spec, model_key } = request.into_inner();
        let id = BisectId::from(id);
        self.keep_model_key(&id, spec.as_ref(), &model_key);
        let change = match &spec {
            Some(spec) => self.spec_change(&id, spec).await?,
            None => None,
        };
        self.load(&id).await?;
        let promise = self.owner.ask(move |shell| shell.resume(id, change)).await?;
        kept(promise).await.map(Response::new)
    }

    async fn get(&self, request: Request<proto::BisectId>) -> Reply<proto::Status> {
        let id = BisectId::from(request.into_inner().id);
        let known = self.status(&id).await?;
        // A local run that was cut short has saved no status since it started.
        let may_be_stale = known.state() == State::Running || known.busy;
        if matches!(self.scope, Scope::Fleet) || !may_be_stale {
            return Ok(Response::new(known));
        }
        match self.load(&id).await {
            Ok(()) => Ok(Response::new(self.call(id, Command::Look).await.unwrap_or(known))),
            Err(busy) if busy.code() == Code::Unavailable => Err(busy),
            Err(_) => Ok(Response::new(known)),
        }
    }

    async fn watch(&self, request: Request<proto::BisectId>) -> Reply<Self::WatchStream> {
        let revoked = Revoked::of(&request);
        let id = BisectId::from(request.into_inner().id);
        let mut statuses = WatchStream::new(self.owner.ask(move |shell| shell.watch(&id)).await?);
        let (sender, receiver) = tokio::sync::mpsc::channel(1);
        tokio::spawn(async move {
            loop {
                let next = tokio::select! {
                    Some(status) = statuses.next() => Ok(proto::Status::clone(&status)),
                    () = revoked.cancelled() => Err(Revoked::status()),
                    () = sender.closed() => return,
                };
                let is_last = next.is_err();
                if sender.send(next).await.is_err() || is_last {
                    return;
                }
            }
        });
        Ok(Response::new(Box::pin(ReceiverStream::new(receiver))))
    }

    async fn list(&self, _: Request<Empty>) -> Reply<StatusList> {
        Ok(Response::new(StatusList {
            bisects: self.owner.ask(|shell| shell.list()).await?,
        }))
    }

    async fn answer(&self, request: Request<AnswerRequest>) -> Reply<proto::Status> {
        let AnswerRequest { id, answer } = request.into_inner();
        let id = BisectId::from(id);
        self.load(&id).await?;
        let answer = read_answer(answer.unwrap_or_default());
        let answer = answer.map_err(|_| Status::invalid_argument("the answer has no kind"))?;
        self.call(id, Command::Answer(answer)).await.map(Response::new)
    }

    async fn cancel(&self, request: Request<proto::BisectId>) -> Reply<proto::Status> {
        let id = BisectId::from(request.into_inner().id);
        self.load(&id).await?;
        self.call(id, Command::Cancel).await.map(Response::new)
    }

    async fn get_file(&self, request: Request<FileRequest>) -> Reply<Self::GetFileStream> {
        let FileRequest { id, probe, name } = request.into_inner();
        let path = self.state.step(&id, probe as usize).join(&name);
        if !(files::is_name(&id) && files::is_plain(Path::new(&name)) && path.is_file()) {
            return Err(Status::not_found(format!("step {probe} of bisect {id} has no {name}")));
        }
        download(chunks::from_file(path))
    }
}
