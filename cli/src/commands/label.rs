//! `polysect label`.

use std::collections::BTreeMap;

use anyhow::Result;
use console::style;
use polysect_proto::label::State;
use polysect_proto::{
    AddLabelsRequest, AskAgainRequest, Connection, Decision, Empty, Label, LabelFilter, Verdict, decision, short,
};
use polysect_text::count;
use tonic::Streaming;

use super::run;
use crate::error::{explain, usage};
use crate::options::{ModelFlags, Options, Place};
use crate::session::{Reach, Session};
use crate::show::{self, line};
use crate::{follow, settings};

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

pub async fn list(connection: &Connection, queued: bool) -> Result<Vec<Label>> {
    let (mut stream, mut labels) = (
        connection
            .learning()
            .list_labels(LabelFilter { queued })
            .await?
            .into_inner(),
        Vec::new(),
    );
    while let Some(label) = stream.message().await? {
        labels.push(label);
    }
    Ok(labels)
}

/// No mark discards it.
pub async fn decide(connection: &Connection, id: &str, mark: Option<Verdict>) -> Result<Label> {
    let what = mark.map_or(decision::What::Discard(Empty {}), |mark| {
        decision::What::Mark(mark.into())
    });
    Ok(connection
        .learning()
        .decide(Decision {
            id: id.to_owned(),
            what: Some(what),
        })
        .await?
        .into_inner())
}

/// A key goes only to a URL that this user gave it to before. A fleet's labels may be anyone's.
pub async fn ask_again(connection: &Connection, local: bool) -> Result<Streaming<Label>> {
    let queue = if local {
        list(connection, true).await?
    } else {
        Vec::new()
    };
    let keyed = queue
        .iter()
        .filter(|label| label.keyed)
        .filter_map(|label| label.model.as_ref());
    let model_keys = keyed
        .map(|model| (model.url.clone(), crate::spec::advice::key(model, true)))
        .collect();
    Ok(connection
        .learning()
        .ask_again(AskAgainRequest { model_keys })
        .await?
        .into_inner())
}

/// How sure the model was, in words.
pub fn sureness(label: &Label) -> String {
    let stated = (label.confidence > 0).then(|| format!("{}% sure", label.confidence));
    let agreed = (label.consistency > 0).then(|| format!("{}% of {} samples agree", label.consistency, label.samples));
    stated.into_iter().chain(agreed).collect::<Vec<_>>().join(", ")
}

fn mark(label: &Label) -> Option<String> {
    Some(label.example().mark())
        .filter(|mark| *mark != Verdict::Unspecified)
        .map(Verdict::word)
}

fn to_json(label: &Label) -> serde_json::Value {
    serde_json::json!({
        "id": label.id,
        "state": label.state().word(),
        "commit": label.example().commit,
        "subject": label.subject,
        "symptom": label.symptom,
        "mark": mark(label),
        "source": Some(&label.example().source).filter(|source| !source.is_empty()),
        "confidence": f64::from(label.confidence) / 100.0,
        "consistency": f64::from(label.consistency) / 100.0,
        "examples": label.shots.len(),
    })
}

fn row(label: &Label) -> Vec<String> {
    let (mark, commit) = (
        mark(label).unwrap_or("-".to_owned()),
        short(&label.example().commit).to_owned(),
    );
    vec![
        label.id.clone(),
        format!("{:9}", label.state().word()),
        format!("{mark:4}"),
        commit,
        line(&label.subject),
    ]
}

fn describe(label: &Label) -> String {
    let heading = format!("{} {}", short(&label.example().commit), line(&label.subject));
    let tinted = |each: &str| match each.chars().next() {
        Some('+') => style(each).green().to_string(),
        Some('-') => style(each).red().to_string(),
        _ => each.to_owned(),
    };
    let diff: Vec<String> = show::text(&label.diff).lines().map(tinted).collect();
    let said = match label.proposed() {
        Verdict::Unspecified => "The model gave no mark.".to_owned(),
        mark => format!("The model says {} {}", mark.word(), sureness(label)),
    };
    let text = [
        style(heading).bold().to_string(),
        diff.join("\n"),
        format!("Symptom: {}", line(&label.symptom)),
        said,
        show::text(&label.reasoning),
    ];
    text.join("\n").trim_end().to_owned()
}

/// Shows each label as it comes.
async fn watch(mut stream: Streaming<Label>) -> Result<()> {
    while let Some(label) = stream.message().await? {
        say!("{}", row(&label).join("  "));
    }
    Ok(())
}

async fn settle(session: &Session, label: &Label, mark: Option<Verdict>) -> Result<Label> {
    let decided = decide(&session.connection, &label.id, mark).await?;
    say!("{}", row(&decided).join("  "));
    if decided.state() == State::Corrected {
        let asked = async { watch(ask_again(&session.connection, session.reach != Reach::Fleet).await?).await };
        if let Err(error) = asked.await {
            say!("warning: the queue was not asked again: {}", line(&explain(&error).1));
        }
    }
    Ok(decided)
}

async fn review(session: &Session) -> Result<()> {
    let (mut lines, mut skipped) = (follow::read_lines(), Vec::new());
    loop {
        let queue = list(&session.connection, true).await?;
        let Some(label) = queue.iter().find(|label| !skipped.contains(&label.id)) else {
            return Ok(());
        };
        say!("\n{}", describe(label));
        let accept = if mark(label).is_some() { "[a]ccept, " } else { "" };
        let mark = loop {
            eprint!(
                "\n({} queued) {accept}[g]ood, [b]ad, [d]iscard, [l]ater or [q]uit? ",
                queue.len()
            );
            let typed = lines.recv().await.unwrap_or("quit".to_owned()).to_lowercase();
            let words = ["accept", "good", "bad", "discard", "later", "quit"];
            match words
                .into_iter()
                .find(|word| !typed.is_empty() && word.starts_with(&typed))
            {
                Some("quit") => return Ok(()),
                Some("later") => break None,
                Some("discard") => break Some(None),
                Some("accept") if !accept.is_empty() => break Some(Some(label.proposed())),
                Some(word @ ("good" | "bad")) => break Some(Some(Verdict::bad_if(word == "bad"))),
                _ => {}
            }
        };
        match mark {
            Some(mark) => drop(settle(session, label, mark).await?),
            None => skipped.push(label.id.clone()),
        }
    }
}

async fn add(session: &Session, args: Args) -> Result<()> {
    let Args {
        good,
        bad,
        symptom,
        llm_url,
        llm_model,
        samples,
        ..
    } = args;
    let (mut request, repo) = run::request(session)?;
    let all = settings::options(
        &mut request,
        Options {
            good,
            bad,
            symptom,
            llm_url,
            llm_model,
            ..args.model.options()
        },
    )?;
    if all.llm_url.is_none() || all.symptom.is_none() {
        return Err(usage("labels need --symptom, --llm-url and --llm-model"));
    }
    // A range has many more commits than a bisect has steps, and the settings' steps are not for this.
    let options = Options {
        llm_max_requests: all.llm_max_requests.or(Some(2000)),
        llm_max_tokens: all.llm_max_tokens.or(Some(5_000_000)),
        ..all.without_steps()
    };
    let draft = run::prepare(session, &options, request, repo, None).await?;
    let request = AddLabelsRequest {
        spec: Some(draft.spec),
        model_key: draft.model_key,
        samples,
    };
    watch(session.connection.learning().add_labels(request).await?.into_inner()).await
}

async fn find(session: &Session, id: &str) -> Result<Label> {
    let mut found = list(&session.connection, false).await?;
    found.retain(|label| !id.is_empty() && label.id.starts_with(id));
    match found.len() {
        1 => Ok(found.remove(0)),
        0 => Err(usage(format!(
            "there is no label {id}; `polysect label list --all` shows them"
        ))),
        _ => Err(usage(format!("several labels start with {id}; give more of it"))),
    }
}

async fn sum_up(session: &Session) -> Result<()> {
    let (labels, mut tally) = (list(&session.connection, false).await?, BTreeMap::<_, usize>::new());
    labels
        .iter()
        .for_each(|label| *tally.entry(label.state().word()).or_default() += 1);
    if session.place.json {
        out!("{:#}", labels.iter().map(to_json).collect::<serde_json::Value>());
    }
    let parts: Vec<String> = tally
        .iter()
        .map(|(state, labels)| format!(", {labels} {state}"))
        .collect();
    let next = match tally.get("queued") {
        _ if labels.is_empty() => " `polysect label --good REV` has a model label a range.",
        Some(_) => " `polysect label review` or the dashboard goes through the queue.",
        None => "",
    };
    say!("{}{}.{next}", count(labels.len(), "label"), parts.concat());
    Ok(())
}

pub async fn run(mut args: Args) -> Result<()> {
    let session = Session::open(&args.place, false)?;
    let no_mark = |label: &Label| {
        usage(format!(
            "the model gave no mark; give yours, as in `polysect label correct {} bad`",
            label.id
        ))
    };
    let label = match args.action.take() {
        Some(Action::Review) if !follow::is_attended() => {
            return Err(usage(
                "a review needs a terminal; use `polysect label list`, then accept, correct or discard",
            ));
        }
        None | Some(Action::Review) => {
            if !args.good.is_empty() {
                add(&session, args).await?;
            }
            if follow::is_attended() {
                review(&session).await?;
            }
            return sum_up(&session).await;
        }
        Some(Action::List { all }) => {
            let labels = list(&session.connection, !all).await?;
            if session.place.json {
                out!("{:#}", labels.iter().map(to_json).collect::<serde_json::Value>());
                return Ok(());
            }
            show::table(&labels.iter().map(row).collect::<Vec<_>>());
            return sum_up(&session).await;
        }
        Some(Action::Show { id }) => {
            let label = find(&session, &id).await?;
            if !session.place.json {
                out!("{}", describe(&label));
            }
            label
        }
        Some(Action::Discard { id }) => settle(&session, &find(&session, &id).await?, None).await?,
        Some(Action::Accept { id }) => match find(&session, &id).await? {
            label if label.proposed() == Verdict::Unspecified => return Err(no_mark(&label)),
            label => settle(&session, &label, Some(label.proposed())).await?,
        },
        Some(Action::Correct { id, mark }) => match find(&session, &id).await? {
            label if label.proposed() == Verdict::Unspecified && mark.is_none() => return Err(no_mark(&label)),
            label => {
                let bad = mark.map_or(label.proposed() == Verdict::Good, |mark| mark == "bad");
                settle(&session, &label, Some(Verdict::bad_if(bad))).await?
            }
        },
    };
    if session.place.json {
        out!("{:#}", to_json(&label));
    }
    Ok(())
}
