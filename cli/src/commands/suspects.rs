//! `polysect suspects`: guesses from blame which commits caused what a commit fixed.

use anyhow::Result;
use polysect_proto::short;
use polysect_repo::blame::{Blame, Vote, WINDOW, winners};
use polysect_repo::user::Repo;
use polysect_repo::user::settings::is_partial_clone;
use serde_json::json;

use crate::place::Place;
use crate::terminal::table;
use crate::{repository, settings};

/// The table has more rows only if more commits tie for first place.
const USUAL_ROWS: usize = 10;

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
    let state = settings::state_dir(place.state_dir)?;
    let repo = repository::open_fresh(place.repo.as_deref(), &state.0)?;
    let fix = repo.commit("--fix", &args.fix)?;
    if !repo.shallow().is_empty() || is_partial_clone(&repo)? {
        say!("warning: this clone is shallow or partial, and only the history that is here is traced");
    }

    let votes = Blame::open(&repo.objects())?.suspects(&fix, args.window.into())?;
    let fix = short(&fix);
    if place.json {
        print_json(&votes);
    } else if votes.is_empty() {
        say!("{fix} changes no text that an earlier commit wrote, so there is nothing to trace.");
    } else {
        print_table(&repo, &votes)?;
        say!("\n* probably caused what {fix} fixed. This is a guess from blame; no test has been run.");
    }
    Ok(())
}

fn print_json(votes: &[Vote]) {
    let inducing: Vec<&String> = winners(votes).iter().map(|vote| &vote.commit).collect();
    let entry = |vote: &Vote| json!({"commit": vote.commit, "votes": vote.votes});
    let ranking: Vec<_> = votes.iter().map(entry).collect();
    out!("{:#}", json!({"inducing": inducing, "ranking": ranking}));
}

fn print_table(repo: &Repo, votes: &[Vote]) -> Result<()> {
    let winners = winners(votes).len();
    let mut rows = Vec::new();
    for (rank, vote) in votes.iter().enumerate().take(winners.max(USUAL_ROWS)) {
        let star = if rank < winners { "*" } else { "" };
        rows.push([
            star.to_owned(),
            vote.votes.to_string(),
            short(&vote.commit).to_owned(),
            repo.subject(&vote.commit)?,
        ]);
    }
    table::print_under(["", "VOTES", "COMMIT", "SUBJECT"], rows);
    Ok(())
}
