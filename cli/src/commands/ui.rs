//! `polysect ui`.

use anyhow::Result;

use crate::error::usage;
use crate::options::Place;
use crate::session::Session;
use crate::{follow, web};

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

pub async fn run(args: Args) -> Result<()> {
    let session = Session::open(&args.place, false)?;
    session.list().await?;
    let listener = tokio::net::TcpListener::bind(&args.listen)
        .await
        .map_err(|error| usage(format!("cannot listen on {}: {error}", args.listen)))?;
    let address = listener.local_addr()?;
    if !address.ip().is_loopback() {
        return Err(usage(
            "the dashboard of `polysect ui` has no TLS, so it listens on loopback only; from another machine, forward its port with `ssh -L`",
        ));
    }
    let mut secret = [0; 24];
    aws_lc_rs::rand::fill(&mut secret)?;
    let secret = hex::encode(secret);
    out!("http://{address}/?token={secret}");
    say!("Open that in a browser. Ctrl-C ends the dashboard, and any bisect that it has resumed.");
    let pages = web::router(
        web::Backend::Own {
            session: session.into(),
            secret,
        },
        address.port(),
        Vec::new(),
    );
    tokio::select! {
        failed = axum::serve(listener, pages) => Ok(failed?),
        () = follow::interrupted() => Ok(()),
    }
}
