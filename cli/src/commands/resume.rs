//! `polysect resume`.

use anyhow::Result;
use polysect_proto::{ResumeRequest, State, Status};
use polysect_text::count;

use super::run;
use crate::options::{Flags, Options, Target};
use crate::session::{Reach, Session};
use crate::settings::{self, Request};
use crate::{follow, repo, show};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    flags: Flags,
}

/// Works the spec out again, so that a mended patch, script or `polysect.toml` takes effect.
pub async fn resume(session: &Session, status: &Status, flags: Options) -> Result<(Status, Options)> {
    let mut request = Request::read(&status.spec().request);
    let unchanged = flags
        == Options {
            detach: flags.detach,
            wait: flags.wait,
            ..Options::default()
        };
    let at_origin = repo::origin(&request.repo) == status.spec().source().origin
        && (repo::is_url(&request.repo) || std::path::Path::new(&request.repo).exists());
    // A restarted coordinator has lost the model's key, which comes with a spec.
    let only_follows = unchanged
        && session.reach != Reach::Own
        && (status.state() == State::Running && status.spec().model.is_none() || !at_origin);
    let (mut spec, mut model_key, mut options) = (None, String::new(), flags.clone());
    if !only_follows {
        let repo = session.repo_of(status)?;
        request.config = session.place.config.clone().filter(|_| at_origin).or(request.config);
        options = settings::options(&mut request, flags)?;
        let mut draft = run::prepare(session, &options, request, repo, None).await?;
        draft
            .spec
            .source
            .get_or_insert_default()
            .origin
            .clone_from(&status.spec().source().origin);
        // Another person may have named the URL.
        (spec, model_key) = (
            Some(draft.spec),
            if at_origin { draft.model_key } else { String::new() },
        );
    }
    let request = ResumeRequest {
        id: status.id.clone(),
        spec,
        model_key,
    };
    Ok((
        session
            .call(async |coordinator| coordinator.bisects().resume(request.clone()).await)
            .await?,
        options,
    ))
}

pub async fn run(args: Args) -> Result<u8> {
    let (session, status) = Session::find(&args.target, true).await?;
    let flags = args.flags.options();
    if session.reach == Reach::Live && (flags.jobs.is_some() || !flags.ssh.is_empty()) {
        say!("warning: another process is running this bisect, and keeps its slots and rigs until it is stopped");
    }
    let (status, options) = resume(&session, &status, flags).await?;
    say!(
        "Resuming bisect {}: {} of {} left",
        status.id,
        status.candidates_left,
        count(status.commits as usize, "commit")
    );
    status.changes.iter().for_each(|change| say!("{}", show::line(change)));
    follow::to_the_end(&session, status, &options).await
}
