//! Following a bisect to its end or its halt, and asking the person at the terminal.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;
use polysect_proto::{Answer, AnswerRequest, BisectId, Connection, State, Status, Work, answer, cause};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use crate::commands::{output, resume};
use crate::options::Options;
use crate::session::{Reach, Session};
use crate::show::progress::Progress;
use crate::show::{self, result};

/// Ctrl-C, or a request to end.
pub async fn interrupted() {
    match (signal(SignalKind::interrupt()), signal(SignalKind::terminate())) {
        (Ok(mut interrupt), Ok(mut terminate)) => {
            tokio::select! { _ = interrupt.recv() => {} _ = terminate.recv() => {} }
        }
        _ => std::future::pending().await,
    }
}

/// Fires when [`interrupted`] would return.
pub fn on_interrupt() -> CancellationToken {
    let stop = CancellationToken::new();
    let stopper = stop.clone();
    tokio::spawn(async move {
        interrupted().await;
        stopper.cancel();
    });
    stop
}

/// A job in the background would be stopped if it read the terminal.
pub fn is_attended() -> bool {
    std::io::stdin().is_terminal()
        && std::io::stderr().is_terminal()
        && nix::unistd::tcgetpgrp(std::io::stdin()) == Ok(nix::unistd::getpgrp())
}

/// Keeps `latest` up to date, through any number of restarts of a fleet's coordinator.
async fn watch_status(session: &Session, latest: &watch::Sender<Status>) -> anyhow::Error {
    let (id, mut complained) = (latest.borrow().id.clone(), false);
    loop {
        let ended = async {
            let mut statuses = session
                .connection
                .bisects()
                .watch(BisectId { id: id.clone() })
                .await?
                .into_inner();
            while let Some(status) = statuses.message().await? {
                complained = false;
                latest.send_replace(status);
            }
            Ok::<_, tonic::Status>(tonic::Status::unavailable("the coordinator closed the stream"))
        };
        let (Ok(error) | Err(error)) = ended.await;
        match session.reach {
            _ if Connection::is_refused(&error) || error.code() == tonic::Code::NotFound => return error.into(),
            Reach::Fleet if !std::mem::replace(&mut complained, true) => {
                latest.send_modify(|status| {
                    status.waiting = format!("the coordinator cannot be reached: {}", cause(&error))
                });
            }
            Reach::Fleet => {}
            _ => {
                return anyhow::anyhow!(
                    "the run that was being followed has ended; `{}` goes on",
                    session.command("resume", &id)
                );
            }
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

struct Follower<'a> {
    session: &'a Session,
    latest: watch::Receiver<Status>,
    progress: Progress,
    waits: bool,
}

impl Follower<'_> {
    /// Shows progress until the bisect has come to rest.
    async fn rest(&mut self) -> Status {
        loop {
            let status = self.latest.borrow_and_update().clone();
            self.progress.show(&status);
            // Steps that run on at a halt may yet bring the answer. Only our own process must also see all the rest out.
            let running = status.state() == State::Halted
                && (self.waits
                    || status
                        .probes
                        .iter()
                        .any(|probe| probe.running && probe.work() != Work::Build))
                || status.model.as_ref().is_some_and(|model| model.explaining);
            if status.state() != State::Running && !(running || status.busy && self.session.reach == Reach::Own)
                || status.state() == State::Halted && is_attended()
            {
                self.progress.clear();
                return status;
            }
            drop(tokio::time::timeout(Duration::from_millis(500), self.latest.changed()).await);
        }
    }

    /// Returns false if the person leaves the question for later.
    async fn ask(&mut self, status: &Status, lines: &mut mpsc::Receiver<String>) -> Result<bool> {
        let (halt, id) = (status.halt.clone().unwrap_or_default(), status.id.clone());
        say!("\n{}", result::halt(status));
        let choices = if halt.commit.is_empty() {
            "[r]etry, [u]ndo or [q]uit?"
        } else {
            "[g]ood, [b]ad, [s]kip, [r]etry, [o]utput, [u]ndo or [q]uit?"
        };
        let mut bisects = self.session.connection.bisects();
        loop {
            eprint!("\n{} ", console::style(choices).for_stderr().bold());
            let line = tokio::select! {
                line = lines.recv() => line.unwrap_or("quit".to_owned()),
                _ = self.latest.wait_for(|now| now.halt.as_ref().is_none_or(|now| (&now.reason, &now.commit) != (&halt.reason, &halt.commit))) => {
                    say!("\nThat is settled.");
                    return Ok(true);
                }
            };
            let is = |word: &str| !line.is_empty() && word.starts_with(&line.to_lowercase());
            let marks = [
                ("good", answer::Kind::Good),
                ("bad", answer::Kind::Bad),
                ("skip", answer::Kind::Skip),
                ("undo", answer::Kind::Undo),
            ];
            let mut answer = async |kind: answer::Kind| {
                let answer = Some(Answer {
                    kind: kind.into(),
                    commit: halt.commit.clone(),
                });
                anyhow::Ok(
                    bisects
                        .answer(AnswerRequest { id: id.clone(), answer })
                        .await?
                        .into_inner(),
                )
            };
            let done = match marks.into_iter().find(|(word, _)| is(word)) {
                _ if is("quit") => return Ok(false),
                Some((_, kind)) => answer(kind).await,
                None if is("retry") || is("resume") => {
                    match resume::resume(self.session, status, Options::default()).await {
                        Ok((now, _)) if now.halt.as_ref() == Some(&halt) && !halt.commit.is_empty() => {
                            answer(answer::Kind::Retry).await
                        }
                        resumed => resumed.map(|(now, _)| now),
                    }
                }
                None if is("output") && !halt.commit.is_empty() => {
                    output::print(self.session, status, &halt.commit, false)
                        .await
                        .unwrap_or_else(|error| say!("{error}"));
                    continue;
                }
                None => continue,
            };
            match done {
                Ok(now) => {
                    now.changes.iter().for_each(|change| say!("{}", show::line(change)));
                    // The stream may still hold the old halt.
                    drop(
                        tokio::time::timeout(
                            Duration::from_secs(1),
                            self.latest.wait_for(|latest| latest.halt != status.halt),
                        )
                        .await,
                    );
                    return Ok(true);
                }
                Err(error) => say!("{}", show::text(&crate::error::explain(&error).1)),
            }
        }
    }

    async fn follow(&mut self) -> Result<Status> {
        let mut lines = None;
        loop {
            let status = self.rest().await;
            if status.state() != State::Halted
                || !is_attended()
                || !self.ask(&status, lines.get_or_insert_with(read_lines)).await?
            {
                return Ok(self.latest.borrow().clone());
            }
        }
    }
}

pub fn read_lines() -> mpsc::Receiver<String> {
    // Keys that were pressed during the run are no answer.
    let _ = nix::sys::termios::tcflush(std::io::stdin(), nix::sys::termios::FlushArg::TCIFLUSH);
    let (sender, lines) = mpsc::channel(1);
    std::thread::spawn(move || {
        std::io::stdin()
            .lines()
            .map_while(Result::ok)
            .try_for_each(|line| sender.blocking_send(line.trim().to_owned()))
    });
    lines
}

/// Runs a local agent if the bisect is this process's own. Returns the last status, or None after Ctrl-C.
pub async fn follow(session: &Session, status: Status, options: &Options) -> Result<Option<Status>> {
    let id = status.id.clone();
    let mut agent = (session.reach == Reach::Own)
        .then(|| session.start_agent(&id, options))
        .transpose()?;
    let progress = Progress::new(&status, session.reach);
    let (sender, latest) = watch::channel(status);
    let mut follower = Follower {
        session,
        latest,
        progress,
        waits: options.wait,
    };
    let ended = tokio::select! {
        () = interrupted() => Ok(None),
        error = watch_status(session, &sender) => Err(error),
        status = follower.follow() => status.map(Some),
        Some(failed) = async { Some((&mut agent.as_mut()?.task).await) } => failed.map_err(Into::into).flatten().map(|()| None),
    };
    follower.progress.clear();
    if let Some(agent) = agent {
        agent.stop().await;
    }
    match (&ended, session.reach) {
        (Ok(None), Reach::Own) => say!("\nInterrupted. To go on: {}", session.command("resume", &id)),
        (Ok(None), _) => {
            say!(
                "\nThe bisect goes on without you. To follow it again: {}",
                session.command("resume", &id)
            )
        }
        _ => {}
    }
    ended
}

/// Follows the bisect, prints its result, and returns the exit status.
pub async fn to_the_end(session: &Session, status: Status, options: &Options) -> Result<u8> {
    if options.detach {
        say!("To follow it: {}", session.command("resume", &status.id));
        if session.place.json {
            out!("{:#}", status.to_json())
        } else {
            out!("{}", status.id)
        }
        return Ok(0);
    }
    let Some(status) = follow(session, status, options).await? else {
        return Ok(130);
    };
    result::print(session, &status);
    if session.reach == Reach::Own && status.state() != State::Halted {
        crate::commands::gc::announce(session, &status);
    }
    Ok(match status.state() {
        State::Found => 0,
        State::Ambiguous => 3,
        State::Halted => 4,
        _ => 1,
    })
}
