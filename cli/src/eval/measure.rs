//! Tries each model on each case. Every score is saved at once, so that an interrupted evaluation can go on.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use polysect_coordinator::trial::{Attempt, Score};
use polysect_proto::Model;
use polysect_store::files;
use polysect_text::safe::line;
use polysect_text::{count, duration, key};

use super::ready::Ready;
use super::report::{CaseScore, ModelScores};

/// The file that marks a model's folder of scores as complete.
const FINISHED: &str = "finished";

pub struct Evaluation<'a> {
    cases: Vec<Ready>,
    /// Holds a folder of scores for each pair of a set and a model.
    saved: PathBuf,
    scratch: &'a Path,
}

impl<'a> Evaluation<'a> {
    pub fn new(cases: Vec<Ready>, state_dir: &Path, scratch: &'a Path) -> Self {
        let saved = state_dir.join("evaluations");
        Self { cases, saved, scratch }
    }

    /// Without `reuse`, the scores of a finished evaluation are dropped: other weights may have the same name by now.
    pub async fn run(mut self, models: &[Model], reuse: bool) -> Result<Vec<ModelScores>> {
        let folders: Vec<PathBuf> = models.iter().map(|model| self.folder(model)).collect();
        for folder in &folders {
            if !reuse && folder.join(FINISHED).exists() {
                files::remove(folder)?;
            }
        }
        let mut scores = Vec::new();
        for (model, folder) in models.iter().zip(&folders) {
            files::private_dir(folder)?;
            scores.push(ModelScores {
                model: distinct_name(model, models),
                cases: self.measure(model, folder).await?,
            });
        }
        for folder in &folders {
            fs::write(folder.join(FINISHED), "")?;
        }
        Ok(scores)
    }

    fn folder(&self, model: &Model) -> PathBuf {
        // Going on with a longer timeout must not lose what was done.
        let model = Model {
            timeout_ms: 0,
            ..model.clone()
        };
        let set = key(self.cases.iter().map(Ready::key));
        self.saved.join(key([set, format!("{model:?}")]))
    }

    async fn measure(&mut self, model: &Model, folder: &Path) -> Result<Vec<CaseScore>> {
        let file = |ready: &Ready| folder.join(ready.key());
        let done_earlier = self.cases.iter().filter(|ready| load(&file(ready)).is_some()).count();
        let mut progress = Progress::start(model, self.cases.len(), done_earlier);

        let mut scores = Vec::new();
        for ready in &mut self.cases {
            let score = match load(&file(ready)) {
                Some(score) => score,
                None => {
                    let tried = ready.try_model(model, self.scratch).await;
                    let name = &ready.case.name;
                    let score = tried.with_context(|| format!("stopped at {name}, where the same command goes on"))?;
                    save(&file(ready), &score).await?;
                    progress.advance(name, &score);
                    score
                }
            };
            scores.push(CaseScore::new(&ready.case, score));
        }
        Ok(scores)
    }
}

fn distinct_name(model: &Model, all: &[Model]) -> String {
    if all.iter().filter(|other| other.name == model.name).count() > 1 {
        format!("{} at {}", model.name, model.url)
    } else {
        model.name.clone()
    }
}

fn load(file: &Path) -> Option<Score> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

async fn save(file: &Path, score: &Score) -> Result<()> {
    // Ctrl-C also kills a running test, which spoils the score. The pause lets the signal stop us before we save it.
    tokio::time::sleep(Duration::from_millis(10)).await;
    Ok(files::replace(file, &serde_json::to_vec(score)?)?)
}

struct Progress {
    cases: usize,
    done_earlier: usize,
    done_now: usize,
    started: Instant,
}

impl Progress {
    fn start(model: &Model, cases: usize, done_earlier: usize) -> Self {
        let mut heading = format!(
            "{} at {}: {}",
            line(&model.name),
            line(&model.url),
            count(cases, "case")
        );
        if done_earlier > 0 {
            heading += &format!(", of which {done_earlier} were done earlier");
        }
        say!("{heading}");
        Self {
            cases,
            done_earlier,
            done_now: 0,
            started: Instant::now(),
        }
    }

    fn advance(&mut self, name: &str, score: &Score) {
        self.done_now += 1;
        let done = self.done_earlier + self.done_now;
        let seconds_a_case = self.started.elapsed().as_secs_f64() / self.done_now as f64;
        let seconds_left = seconds_a_case * (self.cases - done) as f64;
        let left = duration(1000 * seconds_left as u64);

        let name = line(name);
        let [plain, alone, merged] = [&score.plain, &score.alone, &score.merged].map(in_a_word);
        say!(
            "{done:>4}/{} {name}: plain {plain}, alone {alone}, merged {merged}; {left} left",
            self.cases
        );
        if !score.tests_only.right {
            say!("warning: with no model, the test of {name} does not lead to its culprit; check the case");
        }
    }
}

fn in_a_word(attempt: &Attempt) -> &'static str {
    if attempt.right {
        "right"
    } else if attempt.named.is_some() {
        "wrong"
    } else {
        "undecided"
    }
}
