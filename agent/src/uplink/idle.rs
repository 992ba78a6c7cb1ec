//! Deciding when an agent has been idle for long enough to exit.

use std::time::Duration;

use tokio::sync::watch;

/// How much longer an agent stays if the coordinator has not acknowledged all of its reports.
const REPORTING_GRACE: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq)]
pub enum Activity {
    Idle,
    /// Every step is over, but the coordinator has not acknowledged all reports.
    Reporting,
    Working,
}

/// Returns once the agent has had no lease for `limit`. With no limit, it never returns.
pub async fn wait(mut activity: watch::Receiver<Activity>, limit: Option<Duration>) {
    let Some(limit) = limit else {
        return std::future::pending().await;
    };
    loop {
        let timeout = match *activity.borrow_and_update() {
            Activity::Idle => limit,
            Activity::Reporting => limit + REPORTING_GRACE,
            Activity::Working => Duration::MAX,
        };
        if tokio::time::timeout(timeout, activity.changed()).await.is_err() {
            tracing::info!("leaving, since there is nothing to do");
            return;
        }
    }
}
