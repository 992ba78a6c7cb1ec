//! `polysect mark`, `retry` and `undo`.

use anyhow::Result;
use polysect_proto::answer::Kind;
use polysect_proto::{Answer, AnswerRequest, BisectId, State, Status};

use crate::error::usage;
use crate::options::Target;
use crate::session::{Reach, Session};
use crate::show;

#[derive(clap::Args)]
pub struct MarkArgs {
    #[arg(value_parser = ["good", "bad", "skip"])]
    verdict: String,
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

/// A whole hash if the repository is at hand. Otherwise the coordinator can still take the start of one.
pub fn resolve(session: &Session, status: &Status, revision: &str) -> Result<String> {
    match session.repo_of(status).and_then(|repo| repo.commit("REV", revision)) {
        Err(_) if revision.len() >= 4 && revision.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            Ok(revision.to_lowercase())
        }
        resolved => resolved.map_err(|error| usage(error.to_string())),
    }
}

/// `polysect gc` may have freed the mirror that a local bisect's history is read from.
pub fn make_loadable(session: &Session, status: &Status) {
    if session.reach == Reach::Own
        && let Err(error) = session.repo_of(status).and_then(|repo| repo.mirror(&session.state.0))
    {
        tracing::debug!("the mirror was not brought up to date: {error}");
    }
}

/// Stays until whoever is to be notified has been, and prints the result object if it was asked for.
pub async fn finish(session: &Session, status: Status) -> Result<()> {
    if session.reach == Reach::Own {
        let mut statuses = session
            .connection
            .bisects()
            .watch(BisectId { id: status.id.clone() })
            .await?
            .into_inner();
        while statuses.message().await?.is_some_and(|status| status.busy) {}
    }
    if session.place.json {
        out!("{:#}", session.as_shown(status).to_json());
    }
    Ok(())
}

async fn answer(target: &Target, kind: Kind, revision: Option<&str>) -> Result<()> {
    let (session, status) = Session::find(target, false).await?;
    make_loadable(&session, &status);
    // The commit that the person was shown, even if the bisect moves on this very moment.
    let halted = status.halt.as_ref().map(|halt| halt.commit.clone()).unwrap_or_default();
    let commit = revision.map_or(Ok(halted), |revision| resolve(&session, &status, revision))?;
    let request = AnswerRequest {
        id: status.id.clone(),
        answer: Some(Answer {
            kind: kind.into(),
            commit: commit.clone(),
        }),
    };
    let status = match session
        .connection
        .bisects()
        .answer(request)
        .await
        .map_err(anyhow::Error::from)
    {
        // A mark may be given twice, and an undo may not.
        Err(error) if session.has_ended(&error) && kind != Kind::Undo => {
            return Box::pin(answer(
                &Target {
                    id: Some(status.id),
                    ..target.clone()
                },
                kind,
                Some(&commit),
            ))
            .await;
        }
        answered => answered?.into_inner(),
    };
    status.changes.iter().for_each(|change| say!("{}", show::line(change)));
    match status.state() {
        State::Running if session.reach == Reach::Own => say!("To go on: {}", session.command("resume", &status.id)),
        _ => say!("Now {}", show::line(&status.headline())),
    }
    finish(&session, status).await
}

pub async fn mark(args: MarkArgs) -> Result<()> {
    let kind = [Kind::Good, Kind::Bad]
        .into_iter()
        .find(|kind| kind.word() == args.verdict)
        .unwrap_or(Kind::Skip);
    answer(&args.commit.target, kind, args.commit.commit.as_deref()).await
}

pub async fn retry(args: RetryArgs) -> Result<()> {
    answer(&args.target, Kind::Retry, args.commit.as_deref()).await
}

pub async fn undo(target: Target) -> Result<()> {
    answer(&target, Kind::Undo, None).await
}
