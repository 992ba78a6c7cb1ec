//! `polysect dataset`.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use polysect_proto::label::State;
use polysect_proto::{Example, ExportRequest};
use polysect_text::{count, key};
use serde_json::{Value, json};

use crate::error::{explain, usage};
use crate::options::{ModelForm, Place};
use crate::repo::{self, Repo};
use crate::session::{Reach, Session};
use crate::show;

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

/// It follows from the hash alone, so a culprit keeps its side in every bisect and every export.
fn side(culprit: &str, test_share: f64) -> &'static str {
    let drawn = u32::from_str_radix(&key([culprit])[..8], 16).expect("a key is hex");
    if f64::from(drawn) < test_share * 2f64.powi(32) {
        "test"
    } else {
        "train"
    }
}

fn row(example: &Example, bisect: Option<&str>, split: &str) -> Value {
    let chat = example.chat.clone().unwrap_or_default();
    let turns = [
        ("system", &chat.system),
        ("user", &chat.user),
        ("assistant", &example.answer),
    ];
    json!({
        "messages": turns.map(|(role, content)| json!({"role": role, "content": content})),
        "commit": example.commit,
        "base": example.base,
        "mark": example.mark().word(),
        "source": example.source,
        "bisect": bisect,
        "split": split,
    })
}

pub async fn run(args: Args) -> Result<()> {
    if !(0.0..=1.0).contains(&args.test_share) {
        return Err(usage(format!(
            "--test-share must be from 0 to 1, not {}",
            args.test_share
        )));
    }
    let (brief, prompt_tokens) = (args.form.llm_brief, args.form.llm_context);
    prompt_tokens
        .map(|tokens| crate::spec::advice::check_context(tokens, brief.unwrap_or(false)))
        .transpose()?;
    let session = Session::open(&args.place, false)?;
    let location = |given: &str| {
        if repo::is_url(given) {
            Ok(given.to_owned())
        } else {
            Repo::find(given).map(|repo| repo.location)
        }
    };
    let origin = session
        .place
        .repo
        .as_deref()
        .map(location)
        .transpose()?
        .map(|location| repo::origin(&location));
    let is_wanted = |other: &String| origin.as_ref().is_none_or(|origin| origin == other);
    let mut bisects = session.list().await?;
    for id in &args.id {
        match bisects.iter().find(|status| status.id == *id) {
            None => return Err(usage(format!("there is no bisect {id}; `polysect list` shows them"))),
            Some(status) if status.culprit.is_none() => {
                return Err(usage(format!(
                    "bisect {id} has found no culprit, so it proves no label"
                )));
            }
            Some(_) => {}
        }
    }
    bisects.retain(|status| {
        if args.id.is_empty() {
            is_wanted(&status.spec().source().origin)
        } else {
            args.id.contains(&status.id)
        }
    });

    let mut examples = Vec::new();
    for (status, culprit) in bisects
        .iter()
        .rev()
        .filter_map(|status| Some((status, status.culprit.as_ref()?)))
    {
        if session.reach != Reach::Fleet {
            // `gc` may have freed the mirror. If the repository is gone too, the export says so.
            drop(session.repo_of(status).and_then(|repo| repo.mirror(&session.state.0)));
        }
        let request = ExportRequest {
            id: status.id.clone(),
            brief,
            prompt_tokens,
        };
        match session
            .call(async |coordinator| coordinator.learning().export(request.clone()).await)
            .await
        {
            Ok(list) => examples.extend(
                list.examples
                    .into_iter()
                    .map(|example| (example, Some(&*status.id), culprit.hash.clone())),
            ),
            Err(error) if args.id.is_empty() => {
                say!(
                    "warning: bisect {} is left out: {}",
                    status.id,
                    show::line(&explain(&error).1)
                )
            }
            Err(error) => return Err(error),
        }
    }
    let mut labels = if args.id.is_empty() {
        super::label::list(&session.connection, false).await?
    } else {
        Vec::new()
    };
    labels.retain(|label| is_wanted(&label.origin) && !matches!(label.state(), State::Queued | State::Discarded));
    let labelled = labels.len();
    labels.retain(|label| {
        label
            .model
            .as_ref()
            .is_some_and(|model| brief.is_none_or(|brief| brief == model.brief))
    });
    if labels.len() < labelled {
        say!(
            "warning: left out {} asked for in the other form",
            count(labelled - labels.len(), "label")
        );
    }
    examples.extend(
        labels
            .iter()
            .map(|label| (label.example().clone(), None, label.example().commit.clone())),
    );

    // Of two labels for one prompt, the model's gives way.
    examples.sort_by_key(|(example, ..)| example.source == "llm");
    let (mut seen, mut tally) = (HashSet::new(), BTreeMap::<_, usize>::new());
    for (example, bisect, culprit) in &examples {
        let split = side(culprit, args.test_share);
        let wanted = (args.source.is_empty() || args.source.contains(&example.source))
            && args.split.as_ref().is_none_or(|wanted| wanted == split);
        if seen.insert(&example.chat) && wanted {
            out!("{}", row(example, *bisect, split));
            *tally.entry((split, &example.source)).or_default() += 1;
        }
    }
    for ((split, source), rows) in &tally {
        say!("{split} split: {} from {source}", count(*rows, "label"));
    }
    if tally.is_empty() {
        say!(
            "There are no such labels yet. They come from bisects that have found their culprits, and from `polysect label`."
        );
    }
    Ok(())
}
