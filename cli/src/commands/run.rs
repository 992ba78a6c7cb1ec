//! `polysect run`.

use anyhow::Result;
use polysect_proto::{StartRequest, Status};

use crate::options::{Flags, Options, Place};
use crate::repo::{self, Repo};
use crate::session::{self, Reach, Session};
use crate::settings::{self, Request};
use crate::spec::{self, Draft, handover};
use crate::{follow, show};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    place: Place,
}

/// A new request, for the repository that the session names.
pub fn request(session: &Session) -> Result<(Request, Repo)> {
    let repo = Repo::open(session.place.repo.as_deref().unwrap_or("."), &session.state.0, true)?;
    let mut request = Request::default();
    request.repo = if repo::is_url(&repo.location) {
        repo::origin(&repo.location)
    } else {
        repo.location.clone()
    };
    (request.folder, request.config) = (settings::here()?, session.place.config.clone());
    Ok((request, repo))
}

/// Works out the spec, and gives the coordinator all that it needs for it.
pub async fn prepare(
    session: &Session,
    options: &Options,
    request: Request,
    repo: Repo,
    check: Option<&[String]>,
) -> Result<Draft> {
    let fleet = session.reach == Reach::Fleet;
    session::rigs(&options.ssh, options.ssh_config.as_deref())?;
    let mut draft =
        tokio::task::block_in_place(|| spec::draft(options, request, repo, &session.state.0, fleet, check))?;
    if fleet {
        // A refused token should not wait for a large history to be listed.
        session
            .call(async |fleet| fleet.admin().list_tokens(polysect_proto::Empty {}).await)
            .await?;
        handover::hand_over(&mut draft, session).await?;
    }
    Ok(draft)
}

pub async fn start(session: &Session, draft: Draft) -> Result<Status> {
    Ok(session
        .connection
        .bisects()
        .start(StartRequest {
            spec: Some(draft.spec),
            answers: draft.answers,
            model_key: draft.model_key,
        })
        .await?
        .into_inner())
}

pub async fn run(args: Args) -> Result<u8> {
    let session = Session::open(&args.place, true)?;
    let (mut request, repo) = request(&session)?;
    let options = settings::options(&mut request, args.flags.options())?;
    let status = start(&session, prepare(&session, &options, request, repo, None).await?).await?;
    show::progress::plan(&status, &options, session.reach == Reach::Fleet);
    follow::to_the_end(&session, status, &options).await
}
