//! `polysect dataset`: prints labelled diffs as JSON Lines, to tune a model on.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use polysect_client::error::usage;
use polysect_client::labels;
use polysect_proto::label::State;
use polysect_proto::{Example, ExportRequest, Status};
use polysect_text::{count, key};
use serde_json::{Value, json};

use crate::options::ModelForm;
use crate::place::Place;
use crate::repository;
use crate::session::Session;
use crate::spec::advice;
use crate::terminal::print;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  polysect dataset >labels.jsonl
  polysect dataset --llm-brief --llm-context 800 --source test --source human >labels.jsonl")]
pub struct Args {
    /// Only this bisect (repeats) [default: every finished one and every label, of --repo if that is given]
    #[arg(long)]
    id: Vec<String>,
    /// Only labels from this source (repeats)
    #[arg(long, value_parser = ["test", "human", "llm"])]
    source: Vec<String>,
    /// Only this side of the split
    #[arg(long, value_parser = ["train", "test"])]
    split: Option<String>,
    /// The share of the culprits that is held out as `test`
    #[arg(long, value_name = "SHARE", default_value_t = 0.2)]
    test_share: f64,
    #[command(flatten)]
    form: ModelForm,
    #[command(flatten)]
    place: Place,
}

struct Row {
    example: Example,
    /// None for a label that came from no bisect.
    bisect: Option<String>,
    split: &'static str,
}

pub async fn run(args: Args) -> Result<()> {
    if !(0.0..=1.0).contains(&args.test_share) {
        return Err(usage(format!(
            "--test-share must be from 0 to 1, not {}",
            args.test_share
        )));
    }
    if let Some(tokens) = args.form.llm_context {
        advice::check_context(tokens, args.form.llm_brief.unwrap_or(false))?;
    }
    let session = Session::open(&args.place)?;
    let origin = session.place.repo.as_deref().map(repository::origin_of).transpose()?;
    let is_wanted_origin = |other: &str| origin.as_ref().is_none_or(|origin| origin == other);

    let mut bisects = session.list().await?;
    if args.id.is_empty() {
        bisects.retain(|status| is_wanted_origin(&status.spec().source().origin));
    } else {
        check_named(&args.id, &bisects)?;
        bisects.retain(|status| args.id.contains(&status.id));
    }
    let mut rows = from_bisects(&session, &args, &bisects).await?;
    if args.id.is_empty() {
        rows.extend(from_labels(&session, &args, is_wanted_origin).await?);
    }
    print_rows(&args, rows);
    Ok(())
}

fn check_named(ids: &[String], bisects: &[Status]) -> Result<()> {
    for id in ids {
        let Some(status) = bisects.iter().find(|status| status.id == *id) else {
            return Err(usage(format!("there is no bisect {id}; `polysect list` shows them")));
        };
        if status.culprit.is_none() {
            return Err(usage(format!(
                "bisect {id} has found no culprit, so it proves no label"
            )));
        }
    }
    Ok(())
}

/// Oldest bisect first.
async fn from_bisects(session: &Session, args: &Args, bisects: &[Status]) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for status in bisects.iter().rev() {
        let Some(culprit) = &status.culprit else { continue };
        session.restore_mirror(status);
        let request = ExportRequest {
            id: status.id.clone(),
            brief: args.form.llm_brief,
            prompt_tokens: args.form.llm_context,
        };
        let to_row = |example| Row {
            example,
            bisect: Some(status.id.clone()),
            split: split(&culprit.hash, args.test_share),
        };
        let exported = session.call(async |coordinator| coordinator.learning().export(request.clone()).await);
        match exported.await {
            Ok(list) => rows.extend(list.examples.into_iter().map(to_row)),
            Err(error) if args.id.is_empty() => print::warn(&format!("bisect {} is left out", status.id), &error),
            Err(error) => return Err(error),
        }
    }
    Ok(rows)
}

async fn from_labels(session: &Session, args: &Args, is_wanted_origin: impl Fn(&str) -> bool) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    let mut in_other_form = 0;
    for label in labels::all(&session.connection).await? {
        if !is_wanted_origin(&label.origin) || matches!(label.state(), State::Queued | State::Discarded) {
            continue;
        }
        let wanted_brief = args.form.llm_brief;
        match &label.model {
            Some(model) if wanted_brief.is_none_or(|brief| brief == model.brief) => rows.push(Row {
                example: label.example().clone(),
                bisect: None,
                split: split(&label.example().commit, args.test_share),
            }),
            _ => in_other_form += 1,
        }
    }
    if in_other_form > 0 {
        say!(
            "warning: left out {} asked for in the other form",
            count(in_other_form, "label")
        );
    }
    Ok(rows)
}

/// It follows from the hash alone, so a culprit keeps its side in every bisect and every export.
fn split(culprit: &str, test_share: f64) -> &'static str {
    let drawn = u32::from_str_radix(&key([culprit])[..8], 16).expect("a key is hex");
    let is_held_out = f64::from(drawn) < test_share * 2f64.powi(32);
    if is_held_out { "test" } else { "train" }
}

fn print_rows(args: &Args, mut rows: Vec<Row>) {
    // Only the first label for a prompt is printed, and the model's own are the least reliable.
    rows.sort_by_key(|row| row.example.source == "llm");
    let mut prompts = HashSet::new();
    let mut tally = BTreeMap::<_, usize>::new();
    for row in &rows {
        let is_first = prompts.insert(&row.example.chat);
        let is_wanted_source = args.source.is_empty() || args.source.contains(&row.example.source);
        let is_wanted_split = args.split.as_ref().is_none_or(|wanted| wanted == row.split);
        if is_first && is_wanted_source && is_wanted_split {
            out!("{}", to_json(row));
            *tally.entry((row.split, &row.example.source)).or_default() += 1;
        }
    }

    for ((split, source), printed) in &tally {
        say!("{split} split: {} from {source}", count(*printed, "label"));
    }
    if tally.is_empty() {
        say!(
            "There are no such labels yet. They come from bisects that have found their culprits, \
             and from `polysect label`."
        );
    }
}

fn to_json(row: &Row) -> Value {
    let example = &row.example;
    let chat = example.chat.clone().unwrap_or_default();
    json!({
        "messages": [
            {"role": "system", "content": chat.system},
            {"role": "user", "content": chat.user},
            {"role": "assistant", "content": example.answer},
        ],
        "commit": example.commit,
        "base": example.base,
        "mark": example.mark().word(),
        "source": example.source,
        "bisect": row.bisect,
        "split": row.split,
    })
}
