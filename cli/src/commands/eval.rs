//! `polysect eval`: measures a model, or compares two, on histories with known culprits.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use polysect_client::error::usage;
use polysect_histories::Set;
use polysect_proto::Model;
use polysect_store::files;
use polysect_text::count;

use crate::eval::cases::{self, Case};
use crate::eval::measure::Evaluation;
use crate::eval::ready::Ready;
use crate::eval::report::Report;
use crate::eval::tables;
use crate::exit::Exit;
use crate::options::{ModelFlags, Options};
use crate::place::Place;
use crate::session::Session;
use crate::spec::advice;
use crate::{interrupt, settings};

const CASES_FILE: &str = "cases.jsonl";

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
    /// One URL may serve both names, and one name may be served at both URLs.
    fn models(&self) -> Result<Vec<Model>> {
        let (names, urls) = (self.llm_model.len(), self.llm_url.len());
        if !(1..=2).contains(&names) || !(1..=2).contains(&urls) {
            return Err(usage(
                "give --llm-url and --llm-model, and either or both of them once more to compare two models",
            ));
        }
        let model = |index: usize| {
            let options = Options {
                llm_url: Some(self.llm_url[index % urls].clone()),
                llm_model: Some(self.llm_model[index % names].clone()),
                ..self.model.clone().options()
            };
            advice::model(&options)?.ok_or_else(|| usage("--llm-url is empty"))
        };
        (0..names.max(urls)).map(model).collect()
    }

    /// The cases, and the folder that their paths count from. A generated set is made in `folder`.
    async fn cases(&self, session: &Session, folder: &Path) -> Result<(Vec<Case>, PathBuf)> {
        let cases = match self.set.to_str() {
            Some("bundled") => cases::generate(Set::Evaluation, self.seed, folder)?,
            Some("training") => cases::generate(Set::Training, self.seed, folder)?,
            Some("own") => cases::own(session).await?,
            _ => {
                let mut file = settings::here()?.join(&self.set);
                if file.is_dir() {
                    file.push(CASES_FILE);
                }
                return Ok((cases::read(&file)?, file.with_file_name("")));
            }
        };
        Ok((cases, folder.to_owned()))
    }
}

pub async fn run(args: Args) -> Result<Exit> {
    let session = Session::open(&args.place)?;
    if let Some(folder) = &args.write {
        write_set(&args, &session, &settings::here()?.join(folder)).await?;
        return Ok(Exit::Success);
    }
    let scratch = tempfile::tempdir()?;
    tokio::select! {
        biased;
        () = interrupt::wait() => {
            say!("\nInterrupted. The same command goes on from here.");
            Ok(Exit::Interrupted)
        }
        done = evaluate(&args, &session, scratch.path()) => done.map(|()| Exit::Success),
    }
}

async fn write_set(args: &Args, session: &Session, folder: &Path) -> Result<()> {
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
    let mut lines = String::new();
    for case in &cases {
        put!(lines, "{}", serde_json::to_string(case)?);
    }
    fs::write(folder.join(CASES_FILE), lines)?;
    say!("Wrote {} into {}.", count(cases.len(), "case"), folder.display());
    Ok(())
}

async fn evaluate(args: &Args, session: &Session, scratch: &Path) -> Result<()> {
    let models = args.models()?;
    let (cases, base) = args.cases(session, &scratch.join("set")).await?;
    if cases.is_empty() {
        return Err(usage(format!(
            "the set {} has no cases; `own` takes bisects whose culprits are verified",
            args.set.display()
        )));
    }
    let mut ready = Vec::new();
    for case in cases {
        let context = format!("case {}", case.name);
        ready.push(Ready::new(case, &base, &session.state.0, scratch).context(context)?);
    }

    let evaluation = Evaluation::new(ready, &session.state.0, scratch);
    let report = Report::new(evaluation.run(&models, args.reuse).await?);
    if session.place.json {
        out!("{}", serde_json::to_string_pretty(&report)?);
    } else {
        tables::print(&report);
    }
    Ok(())
}
