//! Keeps a bisect's status up to date, through any number of restarts of a fleet's coordinator.

use std::time::Duration;

use anyhow::anyhow;
use polysect_proto::{BisectId, Connection, Status, cause};
use tokio::sync::watch;

use crate::session::Session;

/// Returns only when no more updates can come, with the reason.
pub async fn receive(session: &Session, latest: &watch::Sender<Status>) -> anyhow::Error {
    let id = latest.borrow().id.clone();
    let mut has_complained = false;
    loop {
        let streamed = stream(&session.connection, &id, |status| {
            has_complained = false;
            latest.send_replace(status);
        });
        let error = match streamed.await {
            Ok(()) => tonic::Status::unavailable("the coordinator closed the stream"),
            Err(error) => error,
        };
        if Connection::is_refused(&error) || error.code() == tonic::Code::NotFound {
            return error.into();
        }
        if !session.is_fleet() {
            let resume = session.command("resume", &id);
            return anyhow!("the run that was being followed has ended; `{resume}` goes on");
        }
        if !has_complained {
            let complaint = format!("the coordinator cannot be reached: {}", cause(&error));
            latest.send_modify(|status| status.waiting = complaint);
            has_complained = true;
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

async fn stream(connection: &Connection, id: &str, mut on_status: impl FnMut(Status)) -> Result<(), tonic::Status> {
    let request = BisectId { id: id.to_owned() };
    let mut statuses = connection.bisects().watch(request).await?.into_inner();
    while let Some(status) = statuses.message().await? {
        on_status(status);
    }
    Ok(())
}
