//! Shows a bisect's progress until it comes to rest, and runs its steps if it is this process's own.

use std::time::Duration;

use anyhow::Result;

use polysect_client::{facts, summary};
use polysect_proto::{State, Status, Work};
use polysect_text::bytes;
use tokio::sync::watch;

use super::local_agent::LocalAgent;
use super::prompt::{self, Asked};
use super::updates;
use crate::exit::Exit;
use crate::in_place;
use crate::options::Options;
use crate::session::{Reach, Session};
use crate::terminal::keyboard::{Keyboard, is_attended};
use crate::terminal::print::warn;
use crate::terminal::progress::Progress;
use crate::terminal::result;
use crate::{interrupt, retention};

/// The times on the board advance even when no status comes.
const REDRAW: Duration = Duration::from_millis(500);
const DISK_USE_WORTH_A_MENTION: u64 = 10 << 20;

/// Follows the bisect, and prints its result.
pub async fn to_the_end(session: &Session, status: Status, options: &Options) -> Result<Exit> {
    if options.detach {
        say!("To follow it: {}", session.command("resume", &status.id));
        if session.place.json {
            out!("{:#}", status.to_json());
        } else {
            out!("{}", status.id);
        }
        return Ok(Exit::Success);
    }
    let Some(status) = follow(session, status, options).await? else {
        return Ok(Exit::Interrupted);
    };
    result::print(session, &status);
    if session.reach == Reach::Own && status.state() != State::Halted {
        mention_disk_use(session, &status);
    }
    Ok(match status.state() {
        State::Found => Exit::Success,
        State::Ambiguous => Exit::Ambiguous,
        State::Halted => Exit::Halted,
        _ => Exit::Failed,
    })
}

/// Returns the last status, or None after Ctrl-C.
pub async fn follow(session: &Session, status: Status, options: &Options) -> Result<Option<Status>> {
    let resume = session.command("resume", &status.id);
    let is_own = session.reach == Reach::Own;
    let _checkout_lock = if is_own { in_place::lock(&status)? } else { None };
    let mut agent = match session.reach {
        Reach::Own => Some(LocalAgent::start(session, &status.id, options)?),
        Reach::Live | Reach::Fleet => None,
    };
    let progress = Progress::new(&status, session.is_fleet());
    let (sender, latest) = watch::channel(status);
    let mut follower = Follower {
        session,
        latest,
        progress,
        waits_at_halts: options.wait,
    };

    let agent_ended = async { Some(agent.as_mut()?.ended().await) };
    let ended = tokio::select! {
        () = interrupt::wait() => Ok(None),
        error = updates::receive(session, &sender) => Err(error),
        status = follower.run() => Ok(Some(status)),
        () = in_place::give_back_at_halts(sender.subscribe()), if is_own => Ok(None),
        Some(ended) = agent_ended => ended.map(|()| None),
    };
    follower.progress.clear();
    let interrupted_at = follower.latest.borrow().clone();
    if let Some(agent) = agent {
        agent.stop().await;
        // The result is still worth printing.
        if let Err(error) = in_place::finish(&interrupted_at, &session.state.0) {
            warn("--in-place", &error);
        }
    }

    if matches!(ended, Ok(None))
        && let Some(lead) = summary::lead(&interrupted_at)
    {
        say!("\n{}.", interrupted_at.spec().with_versions(&lead));
    }
    match (&ended, session.reach) {
        (Ok(None), Reach::Own) => say!("\nInterrupted. To go on: {resume}"),
        (Ok(None), _) => say!("\nThe bisect goes on without you. To follow it again: {resume}"),
        _ => {}
    }
    ended
}

struct Follower<'a> {
    session: &'a Session,
    latest: watch::Receiver<Status>,
    progress: Progress,
    waits_at_halts: bool,
}

impl Follower<'_> {
    async fn run(&mut self) -> Status {
        let mut keyboard = None;
        loop {
            let status = self.show_until_at_rest().await;
            if status.state() != State::Halted || !is_attended() {
                break;
            }
            let keyboard = keyboard.get_or_insert_with(Keyboard::open);
            if prompt::ask(self.session, &status, &mut self.latest, keyboard).await == Asked::LeftForLater {
                break;
            }
        }
        self.latest.borrow().clone()
    }

    async fn show_until_at_rest(&mut self) -> Status {
        loop {
            let status = self.latest.borrow_and_update().clone();
            self.progress.show(&status);
            if self.is_at_rest(&status) {
                self.progress.clear();
                return status;
            }
            drop(tokio::time::timeout(REDRAW, self.latest.changed()).await);
        }
    }

    fn is_at_rest(&self, status: &Status) -> bool {
        // Tests that go on during a halt may still bring the answer.
        let is_testing = facts::running(status).any(|step| step.work() != Work::Build);
        let is_explaining = status.model.as_ref().is_some_and(|model| model.explaining);
        // Our own coordinator ends with this process, so it must finish its work first, such as a notification.
        let has_work_left = status.busy && self.session.reach == Reach::Own;
        match status.state() {
            State::Running => false,
            State::Halted if is_attended() => true,
            State::Halted if self.waits_at_halts || is_testing => false,
            _ => !is_explaining && !has_work_left,
        }
    }
}

fn mention_disk_use(session: &Session, status: &Status) {
    let size = retention::disk_use(&session.state, &status.spec().source().key);
    if size >= DISK_USE_WORTH_A_MENTION {
        say!(
            "\nCheckouts and builds take {} in {}. They speed up the next bisect; `polysect gc` frees them.",
            bytes(size),
            session.state.0.display()
        );
    }
}
