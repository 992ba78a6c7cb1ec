//! The service for labelled diffs.

use std::collections::HashMap;

use polysect_proto::learning_server::Learning;
use polysect_proto::{
    AddLabelsRequest, AskAgainRequest, Decision, ExampleList, ExportRequest, Label, LabelFilter, label,
};
use polysect_store::blocking;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};

use super::{Replies, Reply, Service, spec};
use crate::advice::shots::Lesson;
use crate::learning::examples::Finished;
use crate::learning::labels::{self, Spent};

const MOST_SAMPLES: u32 = 20;

type Progress = mpsc::Sender<Result<Label, Status>>;

/// Runs `work` for as long as the caller listens.
fn streamed<F: Future<Output = Result<(), Status>> + Send + 'static>(
    work: impl FnOnce(Progress) -> F,
) -> Reply<Replies<Label>> {
    let (sender, receiver) = mpsc::channel(1);
    let work = work(sender.clone());
    tokio::spawn(async move {
        tokio::select! {
            done = work => if let Err(status) = done { drop(sender.send(Err(status)).await) },
            () = sender.closed() => {}
        }
    });
    Ok(Response::new(Box::pin(ReceiverStream::new(receiver))))
}

impl Service {
    async fn finished(&self, id: String) -> Result<Option<Finished>, Status> {
        let read = self
            .owner
            .ask(move |scheduler| Ok::<_, Status>((scheduler.status(&id)?, scheduler.ledger(&id)?)));
        let (status, ledger) = read.await?;
        if status.culprit.is_none() {
            return Ok(None);
        }
        let range = self.range(&ledger.spec).await?;
        Ok(Finished::new(status, ledger, range))
    }

    async fn labels(&self, state: Option<label::State>) -> Result<Vec<Label>, Status> {
        Ok(self.owner.ask(move |scheduler| scheduler.journal.labels(state)).await?)
    }

    /// Only this repository's: the user has not let the model see any other.
    async fn lessons(&self, source_key: &str) -> Result<Vec<Lesson>, Status> {
        let corrected = self.labels(Some(label::State::Corrected)).await?;
        let mut lessons: Vec<Lesson> = corrected
            .iter()
            .filter(|label| label.source_key == source_key)
            .filter_map(labels::lesson)
            .collect();
        let mut bisects = self.owner.ask(|scheduler| scheduler.list()).await?;
        bisects.retain(|status| {
            status.verified
                && status.spec().source().key == source_key
                && status.model.as_ref().is_some_and(|model| model.answers > 0)
        });
        for status in bisects {
            // Its commits may be gone since.
            lessons.extend(
                self.finished(status.id)
                    .await
                    .ok()
                    .flatten()
                    .iter()
                    .flat_map(Finished::lessons),
            );
        }
        Ok(lessons)
    }

    /// Asks about a label and stores the answer, unless a person has decided in the meantime.
    async fn ask(
        &self,
        mut label: Label,
        lessons: &[Lesson],
        spent: &mut Spent,
        progress: &Progress,
    ) -> Result<(), Status> {
        let url = label.model.clone().unwrap_or_default().url;
        let key = self
            .label_keys
            .lock()
            .expect("no holder panics")
            .get(&url)
            .cloned()
            .unwrap_or_default();
        let asked = labels::ask(&mut label, &key, lessons, spent).await;
        if asked.map_err(|why| Status::aborted(format!("{why}. The labels so far are kept")))? {
            let stored = self
                .owner
                .ask(move |scheduler| match scheduler.journal.label(&label.id)? {
                    Some(decided) if decided.state() != label::State::Queued => Ok(decided),
                    _ => scheduler.journal.put_label(&label).map(|()| label),
                });
            drop(progress.send(Ok(stored.await?)).await);
        }
        Ok(())
    }

    fn keep_keys(&self, keys: impl IntoIterator<Item = (String, String)>) {
        self.label_keys
            .lock()
            .expect("no holder panics")
            .extend(keys.into_iter().filter(|(_, key)| !key.is_empty()));
    }
}

#[tonic::async_trait]
impl Learning for Service {
    type AddLabelsStream = Replies<Label>;
    type AskAgainStream = Replies<Label>;
    type ListLabelsStream = Replies<Label>;

    async fn export(&self, request: Request<ExportRequest>) -> Reply<ExampleList> {
        let (request, state) = (request.into_inner(), self.state.clone());
        let Some(finished) = self.finished(request.id.clone()).await? else {
            return Ok(Response::new(ExampleList::default()));
        };
        let examples = blocking(move || finished.examples(&request, &state))
            .await
            .map_err(Status::aborted)?;
        Ok(Response::new(ExampleList { examples }))
    }

    async fn add_labels(&self, request: Request<AddLabelsRequest>) -> Reply<Self::AddLabelsStream> {
        let AddLabelsRequest {
            spec,
            model_key,
            samples,
        } = request.into_inner();
        let (spec, keyed, service) = (spec.unwrap_or_default(), !model_key.is_empty(), self.clone());
        spec::check(&spec, &self.stores.blobs)?;
        let Some(model) = spec.model.clone().filter(|_| (1..=MOST_SAMPLES).contains(&samples)) else {
            return Err(Status::invalid_argument(format!(
                "labels need a model, and 1 to {MOST_SAMPLES} samples"
            )));
        };
        self.keep_keys([(model.url, model_key)]);
        let mut range = self.range(&spec).await?;
        streamed(move |progress| async move {
            let (lessons, mut spent) = (service.lessons(&spec.source().key).await?, Spent::default());
            for node in 0..=range.graph().tip() {
                // A merge's diff is that of other commits.
                if range.graph().parents(node).len() > 1 {
                    continue;
                }
                let (id, spec) = (labels::id(&spec, &range.hash(node)), spec.clone());
                let known = service.owner.ask(move |scheduler| scheduler.journal.label(&id)).await?;
                if known
                    .as_ref()
                    .is_some_and(|known| known.state() != label::State::Queued)
                {
                    continue;
                }
                let draft;
                (draft, range) = blocking(move || (labels::draft(&range, &spec, node), range)).await;
                let draft = Label {
                    keyed,
                    samples,
                    ..draft.map_err(Status::aborted)?
                };
                let known = known.filter(|known| (&known.model, known.samples) == (&draft.model, samples));
                service
                    .ask(known.unwrap_or(draft), &lessons, &mut spent, &progress)
                    .await?;
            }
            Ok(())
        })
    }

    async fn ask_again(&self, request: Request<AskAgainRequest>) -> Reply<Self::AskAgainStream> {
        self.keep_keys(request.into_inner().model_keys);
        let service = self.clone();
        streamed(move |progress| async move {
            // Clicks come faster than answers, and each round is to start from the one before.
            static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
            let _turn = TURN.lock().await;
            let (mut lessons, mut spent) = (HashMap::new(), Spent::default());
            for label in service.labels(Some(label::State::Queued)).await? {
                let source = label.source_key.clone();
                if !lessons.contains_key(&source) {
                    lessons.insert(source.clone(), service.lessons(&source).await?);
                }
                service.ask(label, &lessons[&source], &mut spent, &progress).await?;
            }
            Ok(())
        })
    }

    async fn list_labels(&self, request: Request<LabelFilter>) -> Reply<Self::ListLabelsStream> {
        let labels = self
            .labels(request.into_inner().queued.then_some(label::State::Queued))
            .await?;
        Ok(Response::new(Box::pin(tokio_stream::iter(labels.into_iter().map(Ok)))))
    }

    async fn decide(&self, request: Request<Decision>) -> Reply<Label> {
        let Decision { id, what } = request.into_inner();
        let decided = self.owner.ask(move |scheduler| {
            let unknown = || Status::not_found(format!("there is no label {id}; `polysect label list` shows them"));
            let mut label = scheduler.journal.label(&id)?.ok_or_else(unknown)?;
            labels::decide(&mut label, what).map_err(Status::invalid_argument)?;
            scheduler.journal.put_label(&label)?;
            Ok(label)
        });
        decided.await.map(Response::new)
    }
}
