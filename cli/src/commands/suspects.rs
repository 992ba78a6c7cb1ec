//! `polysect suspects`.

use anyhow::Result;
use polysect_proto::short;
use polysect_repo::blame::{Blame, WINDOW, winners};

use crate::options::Place;
use crate::repo::Repo;
use crate::{settings, show};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  polysect suspects --fix 4f2a9c1")]
pub struct Args {
    /// The commit that fixed the bug
    #[arg(long, value_name = "REV")]
    fix: String,
    /// The tokens in each window that is traced
    #[arg(long, value_name = "N", default_value_t = WINDOW as u8, value_parser = clap::value_parser!(u8).range(1..=64))]
    window: u8,
    #[command(flatten)]
    place: Place,
}

pub fn run(args: Args) -> Result<()> {
    let place = settings::place(&args.place)?;
    let repo = Repo::open(
        place.repo.as_deref().unwrap_or("."),
        &settings::state_dir(place.state_dir)?,
        true,
    )?;
    let fix = repo.commit("--fix", &args.fix)?;
    if !repo.shallow().is_empty() || repo.settings()?.iter().any(|(key, ..)| key.ends_with(".promisor")) {
        say!("warning: this clone is shallow or partial, and only the history that is here is traced");
    }
    let votes = Blame::open(&repo.objects())?.suspects(&fix, args.window.into())?;
    let inducing: Vec<&str> = winners(&votes).iter().map(|vote| vote.commit.as_str()).collect();
    if place.json {
        let ranking: Vec<_> = votes
            .iter()
            .map(|vote| serde_json::json!({"commit": vote.commit, "votes": vote.votes}))
            .collect();
        out!("{:#}", serde_json::json!({"inducing": inducing, "ranking": ranking}));
    } else if votes.is_empty() {
        say!(
            "{} changes no text that an earlier commit wrote, so there is nothing to trace.",
            short(&fix)
        );
    } else {
        let mut rows = vec![["", "VOTES", "COMMIT", "SUBJECT"].map(str::to_owned).to_vec()];
        for (rank, vote) in votes.iter().enumerate().take(inducing.len().max(10)) {
            let subject = repo
                .git(["log", "-1", "--no-show-signature", "--format=%s", &vote.commit])
                .text()?;
            rows.push(vec![
                if rank < inducing.len() { "*" } else { "" }.to_owned(),
                vote.votes.to_string(),
                short(&vote.commit).to_owned(),
                subject,
            ]);
        }
        show::table(&rows);
        say!(
            "\n* probably caused what {} fixed. This is a guess from blame; no test has been run.",
            short(&fix)
        );
    }
    Ok(())
}
