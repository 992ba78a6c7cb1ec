//! Advice: the work of ranking, blaming and asking a model. It runs beside the tests, which never wait for it.

mod blame;
mod diff;
mod forms;
mod prompt;
mod provider;
mod rank;
mod words;

use polysect_common::mirror::Mirror;
use polysect_common::{blocking, key};
use polysect_proto::event::What;
use polysect_proto::{Hint, Opinion, Spec, opinion};
use tokio_util::sync::CancellationToken;

use crate::StateDir;
use crate::owner::Owner;
use provider::Provider;

/// Of a failing test's output, this much of the end is read.
const OUTPUT_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// Commits whose messages and paths are like the symptom; with `deep`, their changes too.
    Symptom {
        deep: bool,
    },
    Trace,
    Suspect,
}

impl Source {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Symptom { .. } => "symptom",
            Self::Trace => "trace",
            Self::Suspect => "suspect",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    /// What is asked: its kind, key, commits and lease.
    pub about: Opinion,
    /// It has been asked before, so the cache must not answer.
    pub again: bool,
    /// A diff that is far too large is not worth asking about yet.
    pub only_if_it_fits: bool,
    /// How often a prompt has proved too long for the model.
    pub overflows: u32,
    /// For a shortlist: the commits to choose from, the likeliest first.
    pub among: Vec<String>,
    /// For a failure: the end of its output.
    pub output: String,
    /// The requests that may still be made.
    pub requests_left: u32,
}

pub enum Task {
    Hint { source: Source, key: String },
    Ask { question: Box<Question>, model_key: String },
}

pub struct Errand {
    pub bisect: String,
    pub spec: Spec,
    pub mirror: Mirror,
    /// The number of a step in which the bad end failed.
    pub failure: Option<usize>,
    pub task: Task,
    pub stop: CancellationToken,
}

impl Errand {
    pub async fn run(self, owner: Owner, state: StateDir) {
        let (Self { bisect, spec, mirror, failure, task, stop }, journal) = (self, owner.clone());
        let log = failure.map(|number| state.step(&bisect, number).join("test.log"));
        let work = async move {
            let log = blocking(move || log.and_then(|path| std::fs::read(path).ok()).unwrap_or_default()).await;
            let output = String::from_utf8_lossy(&log[log.len().saturating_sub(OUTPUT_BYTES)..]).into_owned();
            match task {
                Task::Hint { source, key } => {
                    What::Hint(blocking(move || hint(&source, key, &spec, &mirror, &output)).await)
                }
                Task::Ask { question, model_key } => {
                    What::Opinion(ask(*question, model_key, spec, mirror, output, &journal).await)
                }
            }
        };
        if let Some(what) = stop.run_until_cancelled(work).await {
            owner.tell(move |scheduler| scheduler.advised(&bisect, what, &stop));
        }
    }
}

/// A hint that cannot be worked out is an empty one.
fn hint(source: &Source, key: String, spec: &Spec, mirror: &Mirror, output: &str) -> Hint {
    let ranked = match source {
        Source::Symptom { deep } => rank::commits(mirror, spec, &words::Query::new(&spec.symptom, output), *deep),
        Source::Trace => blame::trace(mirror, spec, output),
        Source::Suspect => blame::suspects(mirror, spec),
    };
    let ranked = ranked
        .inspect_err(|error| tracing::warn!("no advice from the {}: {error:#}", source.word()))
        .unwrap_or_default();
    tracing::debug!(
        "the {} points at {:?}",
        source.word(),
        ranked.iter().take(30).map(|(commit, _)| &commit[..7]).collect::<Vec<_>>()
    );
    let (commits, weights) = ranked.into_iter().unzip();
    Hint { source: source.word().to_owned(), key, commits, weights }
}

async fn ask(
    question: Question,
    model_key: String,
    spec: Spec,
    mirror: Mirror,
    output: String,
    owner: &Owner,
) -> Opinion {
    let (model, mut opinion) = (spec.model.clone().unwrap_or_default(), question.about.clone());
    let asked = question.clone();
    let prompt = match blocking(move || prompt::write(&asked, &spec, &mirror, &output)).await {
        Ok(prompt) => prompt,
        Err(error) => return Opinion { error: format!("the prompt could not be written: {error:#}"), ..opinion },
    };
    opinion.left_out.clone_from(&prompt.left_out);
    if question.only_if_it_fits && prompt.shown < 0.5 && opinion.kind() == opinion::Kind::Range {
        return Opinion { too_wide: true, ..opinion };
    }
    opinion.diff.clone_from(&prompt.diff);
    let name = key([&model.url, &model.name, &prompt.system, &prompt.user]);
    let wanted = name.clone();
    let cached =
        owner.ask(move |scheduler| scheduler.journal.reply(&wanted)).await.ok().flatten().filter(|_| !question.again);
    let reply = match cached {
        Some(reply) => Some(reply),
        None => {
            Provider { model: &model, key: &model_key, most_requests: question.requests_left }
                .ask(&prompt, &mut opinion)
                .await
        }
    };
    let Some(reply) = reply else { return opinion };
    match prompt.form.read(&reply, &question.among, &mut opinion) {
        Err(why) => opinion.error = format!("its answer is not in the form asked for: {why}"),
        Ok(()) if question.again || opinion.requests == 0 => {}
        Ok(()) => owner.tell(move |scheduler| {
            drop(scheduler.journal.put_reply(&name, &reply).inspect_err(|error| tracing::warn!("{error}")))
        }),
    }
    opinion
}
