//! A model's labels, and a person's review of them.

use anyhow::Result;
use polysect_proto::decision::What;
use polysect_proto::{AskAgainRequest, Connection, Decision, Empty, Label, LabelFilter, Verdict};
use tonic::Streaming;

use crate::model_key;

pub async fn all(connection: &Connection) -> Result<Vec<Label>> {
    list(connection, LabelFilter { queued: false }).await
}

/// The labels that wait for a person.
pub async fn queued(connection: &Connection) -> Result<Vec<Label>> {
    list(connection, LabelFilter { queued: true }).await
}

async fn list(connection: &Connection, filter: LabelFilter) -> Result<Vec<Label>> {
    let mut stream = connection.learning().list_labels(filter).await?.into_inner();
    let mut labels = Vec::new();
    while let Some(label) = stream.message().await? {
        labels.push(label);
    }
    Ok(labels)
}

/// Gives the label a mark, or with none discards it.
pub async fn decide(connection: &Connection, id: &str, mark: Option<Verdict>) -> Result<Label> {
    let what = match mark {
        Some(mark) => What::Mark(mark.into()),
        None => What::Discard(Empty {}),
    };
    let decision = Decision {
        id: id.to_owned(),
        what: Some(what),
    };
    Ok(connection.learning().decide(decision).await?.into_inner())
}

/// Has the model label the queue again.
///
/// A key goes only to a URL that this user gave it to before. A fleet's labels may be anyone's, so it gets no key.
pub async fn ask_again(connection: &Connection, is_local: bool) -> Result<Streaming<Label>> {
    let mut request = AskAgainRequest::default();
    if is_local {
        let keyed = queued(connection).await?.into_iter().filter(|label| label.keyed);
        for model in keyed.filter_map(|label| label.model) {
            let key = model_key::for_url(&model.url);
            request.model_keys.insert(model.url, key);
        }
    }
    Ok(connection.learning().ask_again(request).await?.into_inner())
}

/// How sure the model was, in words.
pub fn sureness(label: &Label) -> String {
    let mut parts = Vec::new();
    if label.confidence > 0 {
        parts.push(format!("{}% sure", label.confidence));
    }
    if label.consistency > 0 {
        parts.push(format!("{}% of {} samples agree", label.consistency, label.samples));
    }
    parts.join(", ")
}
