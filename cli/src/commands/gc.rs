//! `polysect gc`.

use std::time::Duration;

use anyhow::Result;
use polysect_coordinator::StateDir;
use polysect_proto::Status;
use polysect_store::files;
use polysect_text::bytes;

use crate::options::Place;
use crate::retention::{self, Limits};
use crate::session::Session;
use crate::settings;
use crate::values;

const WORTH_A_WORD: u64 = 10 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Keep what has been used within this time
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = values::time)]
    older_than: Duration,
    /// Also remove the logs and kept files of finished bisects
    #[arg(long)]
    logs: bool,
    #[command(flatten)]
    place: Place,
}

/// Says what a finished bisect leaves behind, if that is much.
pub fn announce(session: &Session, status: &Status) {
    let (state, key) = (&session.state, &status.spec().source().key);
    let others = [
        state.0.join("artifacts"),
        state.0.join("clones").join(key),
        state.mirrors().join(key),
    ];
    let size: u64 = retention::checkouts(state, key)
        .iter()
        .chain(&others)
        .map(|folder| files::size(folder))
        .sum();
    if size >= WORTH_A_WORD {
        say!(
            "\nCheckouts and builds take {} in {}. They speed up the next bisect; `polysect gc` frees them.",
            bytes(size),
            state.0.display()
        );
    }
}

pub fn run(args: Args) -> Result<()> {
    let place = settings::place(&args.place)?;
    if args.place.coordinator.is_some() {
        return Err(crate::error::usage(
            "gc works on this machine's state; run it on the coordinator or the agent, with their --state-dir",
        ));
    }
    let state = StateDir(settings::state_dir(place.state_dir)?);
    let time = args.older_than;
    let freed = retention::sweep(
        &state,
        Limits {
            mirrors: time,
            artifacts: time,
            logs: args.logs.then_some(time),
        },
    )?;
    if place.json {
        out!("{}", serde_json::json!({"freed": freed}))
    } else {
        out!("Freed {} in {}.", bytes(freed), state.0.display())
    }
    Ok(())
}
