//! Asks the person at the terminal what to do about a halt.

use std::time::Duration;

use anyhow::Result;
use polysect_client::{answers, error};
use polysect_proto::answer::Kind;
use polysect_proto::{Halt, Status};
use polysect_text::safe;
use tokio::sync::watch;

use crate::launch;
use crate::options::Options;
use crate::session::Session;
use crate::terminal::keyboard::{Keyboard, choose};
use crate::terminal::{halt, logs, result};

#[derive(Clone, Copy)]
enum Choice {
    Answer(Kind),
    Retry,
    Output,
    Quit,
}

const CHOICES: [(&str, Choice); 8] = [
    ("good", Choice::Answer(Kind::Good)),
    ("bad", Choice::Answer(Kind::Bad)),
    ("skip", Choice::Answer(Kind::Skip)),
    ("undo", Choice::Answer(Kind::Undo)),
    ("retry", Choice::Retry),
    ("resume", Choice::Retry),
    ("output", Choice::Output),
    ("quit", Choice::Quit),
];

#[derive(PartialEq)]
pub enum Asked {
    /// Here, or by someone else.
    Answered,
    LeftForLater,
}

pub async fn ask(
    session: &Session,
    status: &Status,
    latest: &mut watch::Receiver<Status>,
    keyboard: &mut Keyboard,
) -> Asked {
    let halt = status.halt.clone().unwrap_or_default();
    say!("\n{}", halt::describe(&halt));
    let question = if halt.commit.is_empty() {
        "[r]etry, [u]ndo or [q]uit?"
    } else {
        "[g]ood, [b]ad, [s]kip, [r]etry, [o]utput, [u]ndo or [q]uit?"
    };
    loop {
        eprint!("\n{} ", console::style(question).for_stderr().bold());
        let typed = tokio::select! {
            typed = keyboard.line() => typed,
            _ = latest.wait_for(|now| !is_halted_by(now, &halt)) => {
                say!("\nThat is settled.");
                return Asked::Answered;
            }
        };
        let reply = match choose(&typed, &CHOICES) {
            Some(Choice::Quit) => return Asked::LeftForLater,
            Some(Choice::Answer(kind)) => answers::send(&session.connection, &status.id, kind, &halt.commit).await,
            Some(Choice::Retry) => retry(session, status, &halt).await,
            Some(Choice::Output) if !halt.commit.is_empty() => {
                if let Err(error) = print_output(session, status, &halt).await {
                    say!("{error}");
                }
                continue;
            }
            Some(Choice::Output) | None => continue,
        };
        match reply {
            Ok(now) => {
                result::say_changes(&now);
                // The stream may still hold the old halt, which must not be asked about again.
                let caught_up = latest.wait_for(|latest| latest.halt != status.halt);
                drop(tokio::time::timeout(Duration::from_secs(1), caught_up).await);
                return Asked::Answered;
            }
            Err(error) => say!("{}", safe::text(&error::message(&error))),
        }
    }
}

fn is_halted_by(status: &Status, halt: &Halt) -> bool {
    let is_same = |other: &Halt| other.reason == halt.reason && other.commit == halt.commit;
    status.halt.as_ref().is_some_and(is_same)
}

/// Resumes first, since the person may have changed a script. If the halt stays, its commit is tested again.
async fn retry(session: &Session, status: &Status, halt: &Halt) -> Result<Status> {
    let (now, _) = launch::resume(session, status, Options::default()).await?;
    if now.halt.as_ref() == Some(halt) && !halt.commit.is_empty() {
        return answers::send(&session.connection, &status.id, Kind::Retry, &halt.commit).await;
    }
    Ok(now)
}

async fn print_output(session: &Session, status: &Status, halt: &Halt) -> Result<()> {
    let steps = logs::steps_at(status, &halt.commit, false)?;
    logs::print(session, status, &steps).await
}
