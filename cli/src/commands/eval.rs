//! `polysect eval`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use polysect_coordinator::trial::{self, Attempt, Score};
use polysect_proto::{Model, Spec};
use polysect_store::files;
use polysect_text::duration;
use polysect_text::{count, key};

use crate::error::usage;
use crate::eval::cases::{self, Case, Ready};
use crate::eval::histories;
use crate::eval::report::Report;
use crate::options::{ModelFlags, Options, Place};
use crate::session::Session;
use crate::show::line;
use crate::spec::advice;
use crate::{follow, settings};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  polysect eval --llm-url http://127.0.0.1:8080/v1 --llm-model NAME
  polysect eval --set own --llm-brief --llm-url http://127.0.0.1:8080/v1 --llm-model base --llm-model tuned
  polysect eval --set training --write histories")]
pub struct Args {
    /// `bundled`, `training` (other programs, to tune on), `own` (your verified bisects), or a file of cases
    #[arg(long, value_name = "NAME|FILE", default_value = "bundled")]
    set: PathBuf,
    /// Shuffles the commits of the two generated sets
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Ask no model, but write the set into this new folder: its repositories if it is generated, and cases.jsonl
    #[arg(long, value_name = "DIR", conflicts_with = "llm_model")]
    write: Option<PathBuf>,
    /// Take what a finished evaluation found for the same URL and name. An unfinished one goes on anyway
    #[arg(long)]
    reuse: bool,
    /// The base URL of the models, or one for each; the key is read from POLYSECT_LLM_KEY
    #[arg(long, value_name = "URL", env = "POLYSECT_LLM_URL")]
    llm_url: Vec<String>,
    /// The model's name; give two to compare them
    #[arg(long, value_name = "NAME", env = "POLYSECT_LLM_MODEL")]
    llm_model: Vec<String>,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    place: Place,
}

impl Args {
    fn models(&self) -> Result<Vec<Model>> {
        let (names, urls) = (self.llm_model.len(), self.llm_url.len());
        if !(1..=2).contains(&names) || !(1..=2).contains(&urls) {
            return Err(usage(
                "give --llm-url and --llm-model, and either or both of them once more to compare two models",
            ));
        }
        let model = |place: usize| {
            let (llm_url, llm_model) = (
                Some(self.llm_url[place % urls].clone()),
                Some(self.llm_model[place % names].clone()),
            );
            advice::model(&Options {
                llm_url,
                llm_model,
                ..self.model.clone().options()
            })?
            .ok_or_else(|| usage("--llm-url is empty"))
        };
        (0..names.max(urls)).map(model).collect()
    }

    /// The cases, and the folder that their paths count from. A generated set is made in `folder`.
    async fn cases(&self, session: &Session, folder: &Path) -> Result<(Vec<Case>, PathBuf)> {
        let cases = match self.set.to_str() {
            Some("bundled") => histories::write(histories::EVALUATION, self.seed, folder)?,
            Some("training") => histories::write(histories::TRAINING, self.seed, folder)?,
            Some("own") => cases::own(session).await?,
            _ => {
                let file = settings::here()?.join(&self.set);
                let file = if file.is_dir() { file.join("cases.jsonl") } else { file };
                return Ok((cases::read(&file)?, file.with_file_name("")));
            }
        };
        Ok((cases, folder.to_owned()))
    }
}

async fn write(args: &Args, session: &Session, folder: &Path) -> Result<()> {
    if !files::list(folder).is_empty() || fs::create_dir_all(folder).is_err() {
        return Err(usage(format!(
            "--write: {} must be a new or empty folder that you may write in",
            folder.display()
        )));
    }
    let (cases, base) = args.cases(session, folder).await?;
    if base != folder {
        return Err(usage(
            "--write is for the sets `bundled`, `training` and `own`; a file can be copied as it is",
        ));
    }
    let lines = cases
        .iter()
        .map(|case| Ok(serde_json::to_string(case)? + "\n"))
        .collect::<Result<String>>()?;
    fs::write(folder.join("cases.jsonl"), lines)?;
    say!("Wrote {} into {}.", count(cases.len(), "case"), folder.display());
    Ok(())
}

/// One model's scores on one set, each kept in `folder` as soon as it is known.
async fn measure(model: &Model, cases: &mut [Ready], folder: &Path, scratch: &Path) -> Result<Vec<Score>> {
    let file = |ready: &Ready| folder.join(ready.key());
    let kept = |ready: &Ready| serde_json::from_slice::<Score>(&fs::read(file(ready)).ok()?).ok();
    let (all, mut scores) = (cases.len(), Vec::new());
    let (to_do, mut done, started) = (
        cases.iter().filter(|ready| kept(ready).is_none()).count(),
        0,
        Instant::now(),
    );
    let earlier = if to_do < all {
        format!(", of which {} were done earlier", all - to_do)
    } else {
        String::new()
    };
    say!(
        "{} at {}: {}{earlier}",
        line(&model.name),
        line(&model.url),
        count(all, "case")
    );
    for ready in cases {
        if let Some(score) = kept(ready) {
            scores.push(score);
            continue;
        }
        let (spec, case) = (
            Spec {
                model: Some(model.clone()),
                ..ready.spec.clone()
            },
            ready.case.clone(),
        );
        let mut check = |commit: &str| ready.test(commit);
        let test = (!case.test.is_empty()).then_some(&mut check as trial::Test);
        let score = trial::run(
            scratch,
            &spec,
            &advice::key(model, true),
            &case.culprit,
            &case.output,
            test,
        )
        .await;
        let score = score.with_context(|| format!("stopped at {}, where the same command goes on", case.name))?;
        // Ctrl-C may have ended a test, which must not be kept as its result.
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        files::replace(&file(ready), &serde_json::to_vec(&score)?)?;
        done += 1;
        let word = |attempt: &Attempt| {
            if attempt.right {
                "right"
            } else if attempt.named.is_some() {
                "wrong"
            } else {
                "undecided"
            }
        };
        let left = started.elapsed().as_secs_f64() / done as f64 * (to_do - done) as f64;
        let ways = format!(
            "plain {}, alone {}, merged {}",
            word(&score.plain),
            word(&score.alone),
            word(&score.merged)
        );
        say!(
            "{:>4}/{all} {}: {ways}; {} left",
            all - to_do + done,
            line(&case.name),
            duration(1000 * left as u64)
        );
        if !score.tests_only.right {
            say!(
                "warning: with no model, the test of {} does not lead to its culprit; check the case",
                line(&case.name)
            );
        }
        scores.push(score);
    }
    Ok(scores)
}

async fn evaluate(args: &Args, session: &Session, scratch: &Path) -> Result<()> {
    let (models, (cases, base)) = (args.models()?, args.cases(session, &scratch.join("set")).await?);
    if cases.is_empty() {
        return Err(usage(format!(
            "the set {} has no cases; `own` takes bisects whose culprits are verified",
            args.set.display()
        )));
    }
    let prepare = |case: Case| {
        let name = format!("case {}", case.name);
        case.prepare(&base, &session.state.0, scratch).context(name)
    };
    let mut cases = cases.into_iter().map(prepare).collect::<Result<Vec<_>>>()?;
    // A longer timeout must not lose what was done.
    let (set, kept) = (key(cases.iter().map(Ready::key)), session.state.0.join("evaluations"));
    let folder = |model: &Model| {
        kept.join(key([
            &set,
            &format!(
                "{:?}",
                Model {
                    timeout_ms: 0,
                    ..model.clone()
                }
            ),
        ]))
    };
    // Other weights may answer to the same name by now.
    for folder in models
        .iter()
        .map(folder)
        .filter(|folder| !args.reuse && folder.join("finished").exists())
    {
        files::remove(&folder)?;
    }
    let mut scores = Vec::new();
    for model in &models {
        files::private_dir(&folder(model))?;
        let namesakes = models.iter().filter(|other| other.name == model.name).count() > 1;
        let name = if namesakes {
            format!("{} at {}", model.name, model.url)
        } else {
            model.name.clone()
        };
        scores.push((name, measure(model, &mut cases, &folder(model), scratch).await?));
    }
    models
        .iter()
        .try_for_each(|model| fs::write(folder(model).join("finished"), ""))?;
    let report = Report::new(&cases.iter().map(|ready| &ready.case).collect::<Vec<_>>(), scores);
    if session.place.json {
        out!("{}", serde_json::to_string_pretty(&report)?)
    } else {
        report.print()
    }
    Ok(())
}

pub async fn run(args: Args) -> Result<u8> {
    let session = Session::open(&args.place, false)?;
    if let Some(folder) = &args.write {
        return write(&args, &session, &settings::here()?.join(folder))
            .await
            .map(|()| 0);
    }
    let scratch = tempfile::tempdir()?;
    tokio::select! {
        biased;
        () = follow::interrupted() => {
            say!("\nInterrupted. The same command goes on from here.");
            Ok(130)
        }
        done = evaluate(&args, &session, scratch.path()) => done.map(|()| 0),
    }
}
