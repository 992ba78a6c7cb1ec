//! What the dashboard shows and does goes through the same gRPC services as any client's work.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::{Arc, LazyLock, Mutex};

use anyhow::{Context, Result};
use polysect_coordinator::Holder;
use polysect_proto::answer::Kind;
use polysect_proto::{Answer, AnswerRequest, BisectId, Connection, Empty, ResumeRequest, State, Status, WorkerList};

use crate::error::usage;
use crate::session::{Reach, Session};

pub enum Backend {
    /// `polysect ui`: whoever has the secret acts as its user.
    Own { session: Arc<Session>, secret: String },
    /// A coordinator: each visitor brings an admin's token.
    Hub { address: String },
}

#[derive(Clone)]
pub struct Viewer {
    pub connection: Connection,
    /// Set for the bisects of local runs.
    local: Option<Arc<Session>>,
}

impl Backend {
    pub async fn admit(&self, token: &str) -> Option<Viewer> {
        static KNOWN: LazyLock<Mutex<HashMap<String, Connection>>> = LazyLock::new(Mutex::default);
        match self {
            Self::Own { session, secret } => {
                aws_lc_rs::constant_time::verify_slices_are_equal(token.as_bytes(), secret.as_bytes()).ok()?;
                Some(Viewer {
                    connection: session.connection.clone(),
                    local: (session.reach != Reach::Fleet).then(|| session.clone()),
                })
            }
            Self::Hub { address } => {
                let known = KNOWN.lock().ok()?.get(token).cloned();
                let connection = known.or_else(|| polysect_proto::connect_tls(address, &token.parse().ok()?).ok())?;
                connection.admin().list_tokens(Empty {}).await.ok()?;
                KNOWN.lock().ok()?.insert(token.to_owned(), connection.clone());
                Some(Viewer {
                    connection,
                    local: None,
                })
            }
        }
    }
}

impl Viewer {
    pub fn is_local(&self) -> bool {
        self.local.is_some()
    }

    /// The process that is running a local bisect.
    fn live(&self, id: &str) -> Option<Connection> {
        match self.local.as_ref()?.state.holder(id) {
            Holder::Run(socket) => Some(polysect_proto::connect_local(&socket)),
            _ => None,
        }
    }

    /// Watch, unlike Get, never takes up a local bisect, which would keep `resume` from it.
    pub async fn status(&self, id: &str) -> Result<Status> {
        let first = async |connection: &Connection| {
            connection
                .bisects()
                .watch(BisectId { id: id.to_owned() })
                .await?
                .into_inner()
                .message()
                .await
        };
        if let Some(live) = self.live(id)
            && let Ok(Some(status)) = first(&live).await
        {
            return Ok(status);
        }
        let saved = first(&self.connection).await?.context("the coordinator sent nothing")?;
        Ok(match &self.local {
            Some(session) => session.as_shown(saved),
            None => saved,
        })
    }

    /// Those that wait for a person come first, then those that are running.
    pub async fn bisects(&self) -> Result<Vec<Status>> {
        let mut all = self.connection.bisects().list(Empty {}).await?.into_inner().bisects;
        for status in all
            .iter_mut()
            .filter(|status| self.local.is_some() && status.state() == State::Running)
        {
            *status = self.status(&status.id).await?;
        }
        all.sort_by_key(|status| (!super::parts::needs_a_person(status), status.state() != State::Running));
        Ok(all)
    }

    pub async fn workers(&self, bisects: &[Status]) -> WorkerList {
        let open = bisects
            .iter()
            .filter(|status| matches!(status.state(), State::Running | State::Halted));
        let mut all = WorkerList::default();
        for connection in open
            .filter_map(|status| self.live(&status.id))
            .chain([self.connection.clone()])
            .collect::<Vec<_>>()
        {
            let listed = connection
                .admin()
                .list_workers(Empty {})
                .await
                .map(tonic::Response::into_inner)
                .unwrap_or_default();
            all.workers.extend(listed.workers);
            all.pools.extend(listed.pools);
        }
        all
    }

    /// With no answers, resumes. Returns what the answers are at odds with.
    pub async fn answer(&self, id: &str, answers: Vec<(Kind, String)>) -> Result<Vec<String>> {
        let connection = match (&self.local, self.live(id)) {
            (Some(session), None) => return by_commands(session, id, answers).await,
            (_, live) => live.unwrap_or(self.connection.clone()),
        };
        if answers.is_empty() {
            connection
                .bisects()
                .resume(ResumeRequest {
                    id: id.to_owned(),
                    ..ResumeRequest::default()
                })
                .await?;
        }
        let mut objections = Vec::new();
        for (kind, commit) in answers {
            let request = AnswerRequest {
                id: id.to_owned(),
                answer: Some(Answer {
                    kind: kind.into(),
                    commit,
                }),
            };
            objections.extend(
                connection
                    .bisects()
                    .answer(request)
                    .await?
                    .into_inner()
                    .changes
                    .into_iter()
                    .skip(1),
            );
        }
        Ok(objections)
    }
}

/// No process has the bisect, so this does what the person would type, and leaves a run of its own going.
async fn by_commands(session: &Session, id: &str, answers: Vec<(Kind, String)>) -> Result<Vec<String>> {
    let command = |words: &[&str]| {
        let mut command = tokio::process::Command::new(std::env::current_exe()?);
        command
            .args(words.iter().filter(|word| !word.is_empty()))
            .arg(format!("--id={id}"))
            .arg("--state-dir")
            .arg(&session.state.0);
        command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::null());
        std::io::Result::Ok(command)
    };
    let mut objections = Vec::new();
    for (kind, commit) in &answers {
        let verb = if matches!(kind, Kind::Retry | Kind::Undo) {
            ""
        } else {
            "mark"
        };
        let done = command(&[verb, &kind.word(), if *kind == Kind::Undo { "" } else { commit }])?
            .stderr(Stdio::piped())
            .output()
            .await?;
        let said = String::from_utf8_lossy(&done.stderr);
        if !done.status.success() {
            return Err(usage(said.trim_start_matches("error: ")));
        }
        objections.extend(
            said.lines()
                .filter(|line| line.starts_with("that contradicts"))
                .map(str::to_owned),
        );
    }
    // A question that is taken back is to be asked again, not run again.
    let saved = Viewer {
        connection: session.connection.clone(),
        local: None,
    }
    .status(id)
    .await?;
    if answers.is_empty() || saved.state() == State::Running {
        let mut run = command(&["resume", "--wait"])?.kill_on_drop(true).spawn()?;
        let ended = tokio::spawn(async move { run.wait().await });
        while !ended.is_finished() && !matches!(session.state.holder(id), Holder::Run(_)) {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
        if ended.is_finished() && matches!(ended.await??.code(), Some(1 | 2)) {
            return Err(usage(
                "the bisect could not be resumed; the terminal of `polysect ui` says why",
            ));
        }
    }
    Ok(objections)
}
