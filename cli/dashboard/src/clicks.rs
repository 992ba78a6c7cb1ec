//! What the buttons do: answers to a bisect, and decisions on labels.

use axum::Extension;
use axum::extract::{Form, Path};
use axum::response::{Html, IntoResponse, Redirect};
use polysect_client::answers::{self, Boundary};
use polysect_client::error::{message, usage};
use polysect_client::{facts, labels};
use polysect_proto::answer::Kind;
use polysect_proto::{Answer, Status, Verdict, label};
use polysect_store::git::is_hash;
use serde::Deserialize;

use crate::pages::notices;
use crate::reply::Reply;
use crate::viewer::Viewer;

#[derive(Deserialize)]
pub struct BisectClick {
    /// `good`, `bad`, `skip`, `retry`, `undo`, `resume`, `confirm` or `reject`.
    action: String,
    #[serde(default)]
    commit: String,
}

impl BisectClick {
    /// None if the click does not fit the bisect. `resume` needs no answers.
    fn answers(&self, status: &Status) -> Option<Vec<Answer>> {
        let answer = |kind: Kind, commit: &str| Answer {
            kind: kind.into(),
            commit: commit.to_owned(),
            tests: Vec::new(),
        };
        if let Some(kind) = answers::kind(&self.action) {
            let is_complete = kind == Kind::Undo || is_hash(&self.commit);
            return is_complete.then(|| vec![answer(kind, &self.commit)]);
        }

        let boundary = Boundary::new(status.spec().find_fix);
        // The page may show a culprit that the bisect has since given up.
        let culprit = status.culprit.as_ref().filter(|culprit| culprit.hash == self.commit);
        match self.action.as_str() {
            "resume" => Some(Vec::new()),
            "reject" => Some(vec![answer(boundary.parent, &culprit?.hash)]),
            "confirm" => {
                let parents = facts::searched_parents(status, culprit?).map(|parent| answer(boundary.parent, parent));
                Some(parents.chain([answer(boundary.culprit, &self.commit)]).collect())
            }
            _ => None,
        }
    }
}

pub async fn on_bisect(
    Extension(viewer): Extension<Viewer>,
    Path(id): Path<String>,
    Form(click): Form<BisectClick>,
) -> Reply {
    let Some(answers) = click.answers(&viewer.status(&id).await?) else {
        return Err(usage("that is no answer to this bisect as it stands now").into());
    };
    let objections = viewer.answer(&id, &answers).await?;
    if objections.is_empty() {
        Ok(Redirect::to(&format!("/b/{id}")).into_response())
    } else {
        Ok(Html(notices::objections(&id, &objections)).into_response())
    }
}

#[derive(Deserialize)]
pub struct LabelClick {
    id: String,
    /// `good`, `bad` or `discard`.
    action: String,
}

pub async fn on_label(Extension(viewer): Extension<Viewer>, Form(click): Form<LabelClick>) -> Reply {
    let mark = match click.action.as_str() {
        "good" => Some(Verdict::Good),
        "bad" => Some(Verdict::Bad),
        "discard" => None,
        _ => return Err(usage("a decision is good, bad or discard").into()),
    };
    let decided = labels::decide(&viewer.connection, &click.id, mark).await?;
    if decided.state() == label::State::Corrected {
        // The model may take minutes, and the page shows its new labels as they come.
        tokio::spawn(async move {
            if let Err(error) = relabel_queue(&viewer).await {
                tracing::warn!("the queue of labels was not asked again: {}", message(&error));
            }
        });
    }
    Ok(Redirect::to("/labels").into_response())
}

async fn relabel_queue(viewer: &Viewer) -> anyhow::Result<()> {
    let mut labels = labels::ask_again(&viewer.connection, viewer.is_local()).await?;
    while labels.message().await?.is_some() {}
    Ok(())
}
