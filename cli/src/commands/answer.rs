//! `polysect mark`, `retry` and `undo`: a person's answers to a bisect.

use anyhow::Result;
use polysect_client::answers;
use polysect_proto::answer::Kind;
use polysect_proto::{BisectId, State, Status};
use polysect_text::safe;

use crate::place::Target;
use crate::session::{Reach, Session};
use crate::terminal::result;

#[derive(clap::Args)]
pub struct MarkArgs {
    #[arg(value_parser = ["good", "bad", "skip"])]
    verdict: String,
    /// With --results: mark the commit for this test alone (repeats)
    #[arg(long = "test", value_name = "NAME", allow_hyphen_values = true)]
    tests: Vec<String>,
    #[command(flatten)]
    commit: RetryArgs,
}

#[derive(clap::Args)]
pub struct RetryArgs {
    /// The commit [default: the halted one]
    #[arg(value_name = "REV")]
    commit: Option<String>,
    #[command(flatten)]
    target: Target,
}

pub async fn mark(args: MarkArgs) -> Result<()> {
    let kind = answers::kind(&args.verdict).expect("clap has checked the word");
    answer(&args.commit.target, kind, args.commit.commit.as_deref(), &args.tests).await
}

pub async fn retry(args: RetryArgs) -> Result<()> {
    answer(&args.target, Kind::Retry, args.commit.as_deref(), &[]).await
}

pub async fn undo(target: Target) -> Result<()> {
    answer(&target, Kind::Undo, None, &[]).await
}

async fn answer(target: &Target, kind: Kind, revision: Option<&str>, tests: &[String]) -> Result<()> {
    let (session, status) = Session::find(target).await?;
    session.restore_mirror(&status);
    let commit = match revision {
        Some(revision) => session.resolve(&status, revision)?,
        // Named here, so that the answer is about the halt that we saw even if the bisect moves on meanwhile.
        None => status.halt.clone().unwrap_or_default().commit,
    };
    let status = match answers::send_for_tests(&session.connection, &status.id, kind, &commit, tests).await {
        // The answer may have arrived. A second mark does no harm, but a second undo would take back too much.
        Err(error) if session.has_ended(&error) && kind != Kind::Undo => {
            return Box::pin(answer(&target.with_id(&status.id), kind, Some(&commit), tests)).await;
        }
        reply => reply?,
    };

    result::say_changes(&status);
    if status.state() == State::Running && session.reach == Reach::Own {
        say!("To go on: {}", session.command("resume", &status.id));
    } else {
        say!("Now {}", safe::line(&status.headline()));
    }
    finish(&session, status).await
}

/// Waits until our own coordinator has sent its notifications, then prints the result object for `--json`.
pub async fn finish(session: &Session, status: Status) -> Result<()> {
    if session.reach == Reach::Own {
        let id = BisectId { id: status.id.clone() };
        let mut statuses = session.connection.bisects().watch(id).await?.into_inner();
        while statuses.message().await?.is_some_and(|status| status.busy) {}
    }
    if session.place.json {
        out!("{:#}", session.as_shown(status).to_json());
    }
    Ok(())
}
