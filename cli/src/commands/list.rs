//! `polysect list`: shows all bisects.

use anyhow::Result;
use polysect_client::summary;
use polysect_proto::{State, Status};

use crate::place::Place;
use crate::session::Session;
use crate::terminal::{print, table};

pub async fn run(place: Place) -> Result<()> {
    let session = Session::open(&place)?;
    let saved = session.list().await?;
    let bisects: Vec<Status> = saved.into_iter().map(|status| session.as_shown(status)).collect();
    if session.place.json {
        print::json_list(bisects.iter().map(to_json));
    } else if bisects.is_empty() {
        say!("There are no bisects yet; `polysect run` starts one.");
    } else {
        table::print_under(["ID", "STARTED", "REPOSITORY", "STATE"], bisects.iter().map(row));
    }
    Ok(())
}

fn to_json(status: &Status) -> serde_json::Value {
    let mut object = status.to_json();
    object["repository"] = status.spec().source().origin.clone().into();
    object
}

fn row(status: &Status) -> [String; 4] {
    // Only the process that runs a local bisect knows how far it is.
    let state = if status.state() == State::Running && status.waiting.is_empty() {
        "running".to_owned()
    } else {
        status.headline()
    };
    [
        status.id.clone(),
        summary::start_date(status),
        status.spec().source().name.clone(),
        console::truncate_str(&state, 100, "…").into_owned(),
    ]
}
