//! `polysect status`, `list` and `cancel`.

use anyhow::Result;
use polysect_proto::{BisectId, State};

use crate::options::{Place, Target};
use crate::session::Session;
use crate::show::{self, result};

pub async fn show(target: Target) -> Result<()> {
    let (session, status) = Session::find(&target, false).await?;
    result::print(&session, &session.as_shown(status));
    Ok(())
}

pub async fn list(place: Place) -> Result<()> {
    let session = Session::open(&place, false)?;
    let bisects: Vec<_> = session
        .list()
        .await?
        .into_iter()
        .map(|status| session.as_shown(status))
        .collect();
    if session.place.json {
        let object = |status: &polysect_proto::Status| {
            let mut object = status.to_json();
            object["repository"] = status.spec().source().origin.clone().into();
            object
        };
        out!("{:#}", bisects.iter().map(object).collect::<serde_json::Value>());
    } else if bisects.is_empty() {
        say!("There are no bisects yet; `polysect run` starts one.");
    } else {
        let row = |status: &polysect_proto::Status| {
            // Only the process that runs a local bisect knows how far it is.
            let state = if status.state() == State::Running && status.waiting.is_empty() {
                "running".to_owned()
            } else {
                status.headline()
            };
            vec![
                status.id.clone(),
                result::date(status.started / 1000),
                status.spec().source().name.clone(),
                console::truncate_str(&state, 100, "…").into_owned(),
            ]
        };
        show::table(
            &[
                vec![["ID", "STARTED", "REPOSITORY", "STATE"].map(str::to_owned).to_vec()],
                bisects.iter().map(row).collect(),
            ]
            .concat(),
        );
    }
    Ok(())
}

pub async fn cancel(target: Target) -> Result<()> {
    let (session, status) = Session::find(&target, false).await?;
    super::answer::make_loadable(&session, &status);
    let id = BisectId { id: status.id };
    let status = match session
        .call(async |coordinator| coordinator.bisects().cancel(id.clone()).await)
        .await
    {
        Err(error) if session.has_ended(&error) => {
            return Box::pin(cancel(Target {
                id: Some(id.id),
                ..target
            }))
            .await;
        }
        cancelled => cancelled?,
    };
    say!(
        "{}",
        status
            .changes
            .first()
            .map_or(format!("Bisect {} is cancelled.", status.id), |why| show::line(why))
    );
    super::answer::finish(&session, status).await
}
