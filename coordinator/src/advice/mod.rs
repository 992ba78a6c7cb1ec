//! Advice: the work of ranking, blaming and asking a model. It runs beside the tests, which never wait for it.

mod blame;
mod diff;
mod forms;
mod paths;
mod prompt;
mod provider;
mod rank;
pub mod shots;
mod words;

use polysect_proto::event::What;
use polysect_proto::{Hint, Opinion, Spec, opinion};
use polysect_store::blocking;
use polysect_store::mirror::Mirror;
use polysect_text::key;
use tokio_util::sync::CancellationToken;

use crate::StateDir;
use crate::owner::Owner;
pub use forms::Form;
pub use prompt::Prompt;
pub use provider::Provider;

/// Of a failing test's output, this much of the end is read.
const OUTPUT_BYTES: usize = 64 << 10;
/// An answer counts in full at this confidence.
pub const SURE_PERCENT: u32 = 80;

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

#[derive(Clone, Debug, Default, PartialEq)]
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

impl Question {
    /// Asks for a verdict on the diff from `base` to `commit`.
    pub fn on(kind: opinion::Kind, base: String, commit: String) -> Self {
        let about = Opinion {
            kind: kind.into(),
            base,
            commit,
            ..Opinion::default()
        };
        Self {
            about,
            requests_left: u32::MAX,
            ..Self::default()
        }
    }

    /// The opinion so far, and the prompt unless the model is not to be asked. `output` is the bad end's.
    pub fn pose(&self, spec: &Spec, mirror: &Mirror, output: &str) -> (Opinion, Option<Prompt>) {
        let about = self.about.clone();
        let prompt = match prompt::write(self, spec, mirror, output) {
            Ok(prompt) => prompt,
            Err(error) => {
                return (
                    Opinion {
                        error: format!("the prompt could not be written: {error:#}"),
                        ..about
                    },
                    None,
                );
            }
        };
        let opinion = Opinion {
            left_out: prompt.left_out.clone(),
            ..about
        };
        if self.only_if_it_fits && prompt.shown < 0.5 && opinion.kind() == opinion::Kind::Range {
            return (
                Opinion {
                    too_wide: true,
                    ..opinion
                },
                None,
            );
        }
        let chat = matches!(prompt.form, Form::Verdict | Form::Brief).then(|| prompt.chat.clone());
        (
            Opinion {
                diff: prompt.diff.clone(),
                chat,
                ..opinion
            },
            Some(prompt),
        )
    }
}

/// As much of a test's log as advice reads; nothing if there is none.
pub fn output(step: &std::path::Path) -> String {
    let log = std::fs::read(step.join("test.log")).unwrap_or_default();
    String::from_utf8_lossy(&log[log.len().saturating_sub(OUTPUT_BYTES)..]).into_owned()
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
        let (
            Self {
                bisect,
                spec,
                mirror,
                failure,
                task,
                stop,
            },
            journal,
        ) = (self, owner.clone());
        let step = failure.map(|number| state.step(&bisect, number));
        let work = async move {
            let output = blocking(move || step.as_deref().map(output).unwrap_or_default()).await;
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
pub fn hint(source: &Source, key: String, spec: &Spec, mirror: &Mirror, output: &str) -> Hint {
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
        ranked
            .iter()
            .take(30)
            .map(|(commit, _)| &commit[..7])
            .collect::<Vec<_>>()
    );
    let (commits, weights) = ranked.into_iter().unzip();
    Hint {
        source: source.word().to_owned(),
        key,
        commits,
        weights,
    }
}

async fn ask(
    question: Question,
    model_key: String,
    spec: Spec,
    mirror: Mirror,
    output: String,
    owner: &Owner,
) -> Opinion {
    let (model, asked) = (spec.model.clone().unwrap_or_default(), question.clone());
    let (mut opinion, prompt) = blocking(move || asked.pose(&spec, &mirror, &output)).await;
    let Some(prompt) = prompt else { return opinion };
    let name = key([&model.url, &model.name, &prompt.chat.system, &prompt.chat.user]);
    let wanted = name.clone();
    let cached = owner
        .ask(move |scheduler| scheduler.journal.reply(&wanted))
        .await
        .ok()
        .flatten()
        .filter(|_| !question.again);
    if cached.is_some_and(|reply| prompt.form.read(&reply, &question.among, &mut opinion).is_ok()) {
        return opinion;
    }
    let provider = Provider {
        model: &model,
        key: &model_key,
        most_requests: question.requests_left,
    };
    if let Some(reply) = provider
        .answer(&prompt, &question.among, &mut opinion)
        .await
        .filter(|_| !question.again)
    {
        owner.tell(move |scheduler| {
            drop(
                scheduler
                    .journal
                    .put_reply(&name, &reply)
                    .inspect_err(|error| tracing::warn!("{error}")),
            )
        });
    }
    opinion
}
