//! `polysect ui`: serves the dashboard to this machine.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use polysect_client::error::usage;
use polysect_coordinator::{Holder, StateDir};
use polysect_dashboard::{Backend, LocalRuns};
use polysect_repo::user::location::host_name;

use crate::place::Place;
use crate::session::Session;
use crate::{interrupt, network};

#[derive(clap::Args)]
pub struct Args {
    /// Where browsers connect; only this machine may, since there is no TLS [default: a free port]
    #[arg(
        long,
        value_name = "HOST:PORT",
        default_value = "127.0.0.1:0",
        hide_default_value = true
    )]
    listen: String,
    #[command(flatten)]
    place: Place,
}

struct RunsIn(StateDir);

impl LocalRuns for RunsIn {
    fn state_dir(&self) -> &Path {
        &self.0.0
    }

    fn socket(&self, id: &str) -> Option<PathBuf> {
        match self.0.holder(id) {
            Holder::Run(socket) => Some(socket),
            _ => None,
        }
    }
}

pub async fn run(args: Args) -> Result<()> {
    let session = Session::open(&args.place)?;
    // A wrong address or token should fail here, and not in the browser.
    session.list().await?;
    let listener = network::listen(&args.listen).await?;
    let address = listener.local_addr()?;
    if !address.ip().is_loopback() {
        return Err(usage(
            "the dashboard of `polysect ui` has no TLS, so it listens on loopback only; \
             from another machine, forward its port with `ssh -L`",
        ));
    }
    let secret = new_secret()?;
    out!("http://{address}/?token={secret}");
    say!("Open that in a browser. Ctrl-C ends the dashboard, and any bisect that it has resumed.");

    let local: Option<Arc<dyn LocalRuns>> = if session.is_fleet() {
        None
    } else {
        Some(Arc::new(RunsIn(session.state.clone())))
    };
    let backend = Backend::for_one_user(session.connection.clone(), local, secret);
    let pages = polysect_dashboard::router(backend, address.port(), vec![host_name()]);
    tokio::select! {
        failed = axum::serve(listener, pages) => Ok(failed?),
        () = interrupt::wait() => Ok(()),
    }
}

fn new_secret() -> Result<String> {
    let mut secret = [0; 24];
    aws_lc_rs::rand::fill(&mut secret)?;
    Ok(hex::encode(secret))
}
