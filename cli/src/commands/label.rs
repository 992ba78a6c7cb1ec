//! `polysect label`: has a model label a range's diffs, and lets a person review the labels.

use std::collections::BTreeMap;

use anyhow::Result;
use polysect_client::error::usage;
use polysect_client::labels;
use polysect_proto::label::State;
use polysect_proto::{AddLabelsRequest, Label, Verdict};
use polysect_text::count;
use tonic::Streaming;

use crate::inputs::Inputs;
use crate::launch;
use crate::options::{ModelFlags, Options};
use crate::place::Place;
use crate::session::Session;
use crate::spec::ends::Purpose;
use crate::terminal::keyboard::{Keyboard, choose, is_attended};
use crate::terminal::labels::{describe, mark, row, to_json};
use crate::terminal::{print, table};

/// Higher than a bisect's limits, since a range has many more commits than a bisect has steps.
const USUAL_MAX_REQUESTS: u32 = 2000;
const USUAL_MAX_TOKENS: u64 = 5_000_000;

#[derive(clap::Args)]
#[command(
    args_conflicts_with_subcommands = true,
    after_help = "Examples:
  polysect label --good v2.3 --symptom 'totals are a cent too low' --llm-url http://127.0.0.1:8080/v1 --llm-model NAME
  polysect label review
  polysect label correct 5c1e07a9d2"
)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Label the commits after this one (repeats). With none, the queue is reviewed
    #[arg(long, value_name = "REV")]
    good: Vec<String>,
    /// And up to this one [default: HEAD]
    #[arg(long, value_name = "REV", requires = "good")]
    bad: Option<String>,
    /// The behaviour that each diff is judged for
    #[arg(long, value_name = "TEXT", requires = "good")]
    symptom: Option<String>,
    /// How often a question is asked when the first answer is not sure
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=20))]
    samples: u32,
    /// The model's base URL; the key is read from POLYSECT_LLM_KEY
    #[arg(long, value_name = "URL", requires = "good")]
    llm_url: Option<String>,
    /// The model's name
    #[arg(long, value_name = "NAME", requires = "good")]
    llm_model: Option<String>,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Go through the queue at the terminal
    Review,
    /// Show the queue
    List {
        /// Show every label
        #[arg(long)]
        all: bool,
    },
    /// Show a label with its diff
    Show { id: String },
    /// The model's mark is right
    Accept { id: String },
    /// The model's mark is wrong; the queue is asked again, with this as an example
    Correct {
        id: String,
        /// The right mark [default: the other one]
        #[arg(value_parser = ["good", "bad"])]
        mark: Option<String>,
    },
    /// The diff is of no use as an example
    Discard { id: String },
}

pub async fn run(mut args: Args) -> Result<()> {
    let session = Session::open(&args.place)?;
    let label = match args.action.take() {
        Some(Action::Review) if !is_attended() => {
            return Err(usage(
                "a review needs a terminal; use `polysect label list`, then accept, correct or discard",
            ));
        }
        None | Some(Action::Review) => return add_and_review(&session, args).await,
        Some(Action::List { all }) => return list(&session, all).await,
        Some(Action::Show { id }) => {
            let label = find(&session, &id).await?;
            if !session.place.json {
                out!("{}", describe(&label));
            }
            label
        }
        Some(Action::Discard { id }) => decide(&session, &find(&session, &id).await?, None).await?,
        Some(Action::Accept { id }) => {
            let label = find(&session, &id).await?;
            decide(&session, &label, Some(proposed(&label)?)).await?
        }
        Some(Action::Correct { id, mark }) => {
            let label = find(&session, &id).await?;
            let is_bad = match mark {
                Some(word) => word == "bad",
                None => proposed(&label)? == Verdict::Good,
            };
            decide(&session, &label, Some(Verdict::bad_if(is_bad))).await?
        }
    };
    if session.place.json {
        out!("{:#}", to_json(&label));
    }
    Ok(())
}

/// The label whose id starts so.
async fn find(session: &Session, id: &str) -> Result<Label> {
    let mut found = labels::all(&session.connection).await?;
    found.retain(|label| !id.is_empty() && label.id.starts_with(id));
    match found.len() {
        1 => Ok(found.remove(0)),
        0 => Err(usage(format!(
            "there is no label {id}; `polysect label list --all` shows them"
        ))),
        _ => Err(usage(format!("several labels start with {id}; give more of it"))),
    }
}

/// The model's mark.
fn proposed(label: &Label) -> Result<Verdict> {
    match label.proposed() {
        Verdict::Unspecified => Err(usage(format!(
            "the model gave no mark; give yours, as in `polysect label correct {} bad`",
            label.id
        ))),
        mark => Ok(mark),
    }
}

/// With no mark, the label is discarded. After a correction, the model labels the queue again.
async fn decide(session: &Session, label: &Label, mark: Option<Verdict>) -> Result<Label> {
    let decided = labels::decide(&session.connection, &label.id, mark).await?;
    say!("{}", row(&decided).join("  "));
    if decided.state() == State::Corrected
        && let Err(error) = relabel_queue(session).await
    {
        print::warn("the queue was not asked again", &error);
    }
    Ok(decided)
}

async fn relabel_queue(session: &Session) -> Result<()> {
    show_as_they_come(labels::ask_again(&session.connection, !session.is_fleet()).await?).await
}

async fn show_as_they_come(mut stream: Streaming<Label>) -> Result<()> {
    while let Some(label) = stream.message().await? {
        say!("{}", row(&label).join("  "));
    }
    Ok(())
}

async fn list(session: &Session, all: bool) -> Result<()> {
    let listed = if all {
        labels::all(&session.connection).await?
    } else {
        labels::queued(&session.connection).await?
    };
    if session.place.json {
        print::json_list(listed.iter().map(to_json));
        return Ok(());
    }
    table::print(listed.iter().map(row));
    sum_up(session).await
}

async fn add_and_review(session: &Session, args: Args) -> Result<()> {
    if !args.good.is_empty() {
        add(session, args).await?;
    }
    if is_attended() {
        review(session).await?;
    }
    sum_up(session).await
}

async fn add(session: &Session, args: Args) -> Result<()> {
    let flags = Options {
        good: args.good,
        bad: args.bad,
        symptom: args.symptom,
        llm_url: args.llm_url,
        llm_model: args.llm_model,
        ..args.model.options()
    };
    let mut inputs = Inputs::new(session, flags)?;
    let given = inputs.options;
    if given.llm_url.is_none() || given.symptom.is_none() {
        return Err(usage("labels need --symptom, --llm-url and --llm-model"));
    }
    // `polysect.toml` may hold a build and a test, which labelling does not run.
    inputs.options = Options {
        llm_max_requests: given.llm_max_requests.or(Some(USUAL_MAX_REQUESTS)),
        llm_max_tokens: given.llm_max_tokens.or(Some(USUAL_MAX_TOKENS)),
        ..given.without_steps()
    };
    let draft = launch::prepare(session, &inputs, Purpose::Search).await?;
    let request = AddLabelsRequest {
        spec: Some(draft.spec),
        model_key: draft.model_key,
        samples: args.samples,
    };
    let stream = session.connection.learning().add_labels(request).await?;
    show_as_they_come(stream.into_inner()).await
}

#[derive(Clone, Copy)]
enum Choice {
    Mark(Verdict),
    Discard,
    Later,
    Quit,
}

async fn review(session: &Session) -> Result<()> {
    let mut keyboard = Keyboard::open();
    let mut put_off = Vec::new();
    loop {
        // Fetched each time, since a correction changes the queue.
        let queue = labels::queued(&session.connection).await?;
        let Some(label) = queue.iter().find(|label| !put_off.contains(&label.id)) else {
            return Ok(());
        };
        say!("\n{}", describe(label));
        match ask(&mut keyboard, label, queue.len()).await {
            Choice::Mark(mark) => drop(decide(session, label, Some(mark)).await?),
            Choice::Discard => drop(decide(session, label, None).await?),
            Choice::Later => put_off.push(label.id.clone()),
            Choice::Quit => return Ok(()),
        }
    }
}

async fn ask(keyboard: &mut Keyboard, label: &Label, queued: usize) -> Choice {
    let mut choices = vec![
        ("good", Choice::Mark(Verdict::Good)),
        ("bad", Choice::Mark(Verdict::Bad)),
        ("discard", Choice::Discard),
        ("later", Choice::Later),
        ("quit", Choice::Quit),
    ];
    let mut accept = "";
    if mark(label).is_some() {
        choices.push(("accept", Choice::Mark(label.proposed())));
        accept = "[a]ccept, ";
    }
    loop {
        eprint!("\n({queued} queued) {accept}[g]ood, [b]ad, [d]iscard, [l]ater or [q]uit? ");
        if let Some(choice) = choose(&keyboard.line().await, &choices) {
            return choice;
        }
    }
}

async fn sum_up(session: &Session) -> Result<()> {
    let all = labels::all(&session.connection).await?;
    if session.place.json {
        print::json_list(all.iter().map(to_json));
    }
    let mut tally = BTreeMap::<_, usize>::new();
    for label in &all {
        *tally.entry(label.state().word()).or_default() += 1;
    }
    let mut parts = vec![count(all.len(), "label")];
    parts.extend(tally.iter().map(|(state, labels)| format!("{labels} {state}")));
    let next = if all.is_empty() {
        " `polysect label --good REV` has a model label a range."
    } else if tally.contains_key("queued") {
        " `polysect label review` or the dashboard goes through the queue."
    } else {
        ""
    };
    say!("{}.{next}", parts.join(", "));
    Ok(())
}
