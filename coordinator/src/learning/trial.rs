//! A model's trial on one history with a known culprit. Two of its three ways are the real search, with no workers.

use std::collections::HashMap;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use polysect_proto::event::What;
use polysect_proto::opinion::Kind;
use polysect_proto::outcome::End;
use polysect_proto::{Event, Grant, Opinion, Outcome, Phase, Report, Spec, Steps, Verdict};
use polysect_store::blobs::Blobs;
use serde::{Deserialize, Serialize};

use super::Truth;
use crate::advice::{self, Provider, Question};
use crate::bisect::{Bisect, Ledger, Seat, Stores};
use crate::journal::Journal;
use crate::range::Range;

/// One verdict that a way asked for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Asked {
    pub right: bool,
    /// What the model stated, from 0 to 1. In the brief form, the share of its answers to this prompt that agree.
    pub confidence: Option<f64>,
    pub seconds: f64,
    pub tokens: u64,
    /// False if an earlier way had this very answer.
    pub fresh: bool,
}

/// How one way ended.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attempt {
    /// The commit that it blamed, if any, and how sure it claimed to be.
    pub named: Option<String>,
    pub confidence: Option<f64>,
    pub right: bool,
    pub test_runs: usize,
    pub steps: Vec<Asked>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Score {
    /// Plain bisection on the model's marks.
    pub plain: Attempt,
    pub alone: Attempt,
    pub merged: Attempt,
    /// With the symptom, and no model.
    pub tests_only: Attempt,
}

/// Gives a commit's exit status and output.
pub type Test<'a> = &'a mut dyn FnMut(&str) -> Result<(u32, String)>;

struct Trial<'a> {
    folder: &'a Path,
    spec: &'a Spec,
    model_key: &'a str,
    range: Range,
    truth: Truth,
    /// The answers to each prompt, with their seconds. The ways share them, which saves time and pairs their luck.
    answers: HashMap<String, Vec<(Opinion, f64)>>,
    /// How many of those the current way has had.
    used: HashMap<String, usize>,
    steps: Vec<Asked>,
}

fn load(folder: &Path, spec: &Spec, culprit: &str) -> Result<(Range, Truth)> {
    let range = Range::load(&folder.join("mirrors"), spec)?;
    let truth = Truth::new(&range, spec, culprit).context("its culprit is not between its ends")?;
    Ok((range, truth))
}

/// Whether a trial could start.
pub fn check(folder: &Path, spec: &Spec, culprit: &str) -> Result<()> {
    load(folder, spec, culprit).map(drop)
}

/// `folder` holds `mirrors`, with the spec's source. With no `test`, results follow from the culprit, and a failure
/// prints `failure`.
pub async fn run(
    folder: &Path,
    spec: &Spec,
    model_key: &str,
    culprit: &str,
    failure: &str,
    test: Option<Test<'_>>,
) -> Result<Score> {
    let (range, truth) = load(folder, spec, culprit)?;
    let results: HashMap<String, bool> = (0..truth.changed.len() as u32)
        .map(|node| (range.hash(node), truth.mark(Kind::Range, node) == Verdict::Bad))
        .collect();
    let replay = &mut |commit: &str| {
        Ok(if results[commit] {
            (1, failure.to_owned())
        } else {
            (0, String::new())
        })
    };
    let test: Test = match test {
        Some(test) => test,
        None => replay,
    };
    let (answers, used, steps) = Default::default();
    let mut trial = Trial {
        folder,
        spec,
        model_key,
        range,
        truth,
        answers,
        used,
        steps,
    };
    let tested = Spec {
        steps: Some(Steps {
            test: "test".to_owned(),
            ..Steps::default()
        }),
        ..spec.clone()
    };
    Ok(Score {
        plain: trial.plain().await?,
        alone: trial
            .search(
                Spec {
                    steps: None,
                    ..spec.clone()
                },
                test,
            )
            .await?,
        merged: trial.search(tested.clone(), test).await?,
        tests_only: trial.search(Spec { model: None, ..tested }, test).await?,
    })
}

impl Trial<'_> {
    async fn ask(&mut self, question: &Question, output: &str) -> Result<Opinion> {
        let (mut opinion, prompt) = question.pose(self.spec, &self.range.mirror, output);
        let (Some(prompt), Some(model)) = (prompt, &self.spec.model) else {
            return Ok(opinion);
        };
        let answers = self.answers.entry(prompt.chat.user.clone()).or_default();
        let sample = self.used.entry(prompt.chat.user.clone()).or_default();
        let fresh = *sample == answers.len();
        if fresh {
            let provider = Provider {
                model,
                key: self.model_key,
                most_requests: question.requests_left,
            };
            let started = Instant::now();
            provider.answer(&prompt, &question.among, &mut opinion).await;
            provider.silence(&opinion).map_or(Ok(()), |why| Err(anyhow!(why)))?;
            answers.push((opinion, started.elapsed().as_secs_f64()));
        }
        let (
            (answer, seconds),
            Opinion {
                kind,
                key,
                commit,
                base,
                lease,
                ..
            },
        ) = (&answers[*sample], question.about.clone());
        let opinion = Opinion {
            kind,
            key,
            commit,
            base,
            lease,
            ..answer.clone()
        };
        *sample += 1;
        if let Some(node) = Truth::asked(&self.range, &opinion) {
            let agreeing = answers
                .iter()
                .filter(|(other, _)| other.verdict == opinion.verdict)
                .count();
            let agreement = (answers.len() > 1).then(|| agreeing as f64 / answers.len() as f64);
            let confidence = if model.brief {
                agreement
            } else {
                Some(f64::from(opinion.confidence) / 100.0)
            };
            let due = match self.truth.is_misled(&self.range, &opinion) {
                true => Verdict::bad_if(self.spec.find_fix),
                false => self.truth.mark(opinion.kind(), node),
            };
            self.steps.push(Asked {
                right: opinion.verdict() == due,
                confidence: confidence.filter(|_| opinion.error.is_empty()),
                seconds: *seconds,
                tokens: opinion.prompt_tokens + opinion.completion_tokens,
                fresh,
            });
        }
        Ok(opinion)
    }

    fn attempt(&mut self, named: Option<String>, confidence: Option<f64>, test_runs: usize) -> Attempt {
        self.used.clear();
        let right = named == Some(self.range.hash(self.truth.culprit));
        Attempt {
            named,
            confidence,
            right,
            test_runs,
            steps: std::mem::take(&mut self.steps),
        }
    }

    /// Each mark is believed, and each diff starts at the nearest commit that was marked as unchanged.
    async fn plain(&mut self) -> Result<Attempt> {
        let (mut left, mut unchanged) = (vec![1.0; self.range.graph().commits()], Vec::new());
        while let Some(node) = self.range.search.halve(&left, |node| left[node as usize] > 0.0) {
            let base = self
                .range
                .nearest_before(node, unchanged.iter().copied())
                .context("it has no older end")?;
            let mark = self
                .ask(
                    &Question::on(Kind::Range, self.range.hash(base), self.range.hash(node)),
                    "",
                )
                .await?
                .verdict();
            if mark == Verdict::Unspecified {
                return Ok(self.attempt(None, None, 0));
            }
            let (changed, contains) = (
                mark != Verdict::bad_if(self.spec.find_fix),
                self.range.graph().ancestors(node),
            );
            (0..)
                .zip(&mut left)
                .filter(|(other, _)| contains.contains(*other) != changed)
                .for_each(|(_, weight)| *weight = 0.0);
            unchanged.extend((!changed).then_some(node));
        }
        let named = left
            .iter()
            .rposition(|&weight| weight > 0.0)
            .map(|node| self.range.hash(node as u32));
        Ok(self.attempt(named, None, 0))
    }

    /// One slot. Each test waits until advice has no more to say, as a slow build would make it.
    async fn search(&mut self, spec: Spec, test: Test<'_>) -> Result<Attempt> {
        let mut journal = Journal::open(Path::new(":memory:"), true)?;
        let (range, blobs) = (
            Range::load(&self.folder.join("mirrors"), &spec)?,
            Blobs::open(self.folder.join("blobs"))?,
        );
        let ledger = Ledger::of(vec![Event {
            at: 0,
            what: Some(What::Spec(spec.clone())),
        }]);
        let mut bisect = Bisect::new(
            String::new(),
            ledger,
            range,
            Stores {
                artifacts: blobs.clone(),
                blobs,
            },
            &journal,
        )?;
        let seats = [Seat {
            agent: "eval",
            rig: "",
            slots: 1,
            free: 1,
            builds: true,
            tests: true,
        }];
        let (mut now, mut outputs) = (0, Vec::<String>::new());
        bisect.consults = true;
        bisect.meet(&seats);
        bisect.refresh(&mut journal, now)?;
        // With no test, the answer to the request for an explanation may open the search again.
        while bisect.is_open() || bisect.has_no_test() && bisect.is_explaining() {
            let failure = bisect.failure().map_or("", |number| &outputs[number - 1]);
            let what = if let Some((source, key)) = bisect.next_hint() {
                What::Hint(advice::hint(&source, key, &spec, &self.range.mirror, failure))
            } else if let Some(question) = bisect.next_question() {
                What::Opinion(self.ask(&question, failure).await?)
            } else if let Some(order) = bisect.next(&seats, now).filter(|_| !bisect.has_no_test()) {
                let (lease, (status, output)) = (outputs.len() as u64 + 1, test(&order.grant.commit)?);
                bisect.record(&mut journal, now, What::Grant(Grant { lease, ..order.grant }))?;
                let (phase, end) = (Phase::Test.into(), Some(End::Exit(status)));
                let outcome = Some(Outcome {
                    phase,
                    end,
                    tail: output.clone(),
                    ..Outcome::default()
                });
                outputs.push(output);
                now += 1000;
                What::Report(Report { lease, outcome })
            } else {
                break;
            };
            bisect.record(&mut journal, now, what)?;
            bisect.refresh(&mut journal, now)?;
        }
        let status = bisect.status(now);
        let confidence = status.culprit.is_some().then_some(status.confidence);
        Ok(self.attempt(status.culprit.map(|culprit| culprit.hash), confidence, outputs.len()))
    }
}
