//! `polysect output`.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use polysect_proto::{Probe, Status, Work, short};
use polysect_store::files;

use crate::error::usage;
use crate::options::Target;
use crate::session::Session;
use crate::show::{self, line};

#[derive(clap::Args)]
pub struct Args {
    /// The commit [default: the halted one, or the culprit]
    #[arg(value_name = "REV")]
    commit: Option<String>,
    /// Every run at the commit, and not only the latest
    #[arg(long)]
    all: bool,
    /// Copy the files that the test left in BISECT_OUT into this folder
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
}

/// A step that printed nothing has no log.
async fn copy(session: &Session, status: &Status, probe: &Probe, name: &str, to: &mut impl Write) -> Result<()> {
    let is_missing = |status: &tonic::Status| status.code() == tonic::Code::NotFound;
    match crate::kept::copy(&session.connection, &status.id, probe.number, name, to).await {
        Err(error) if error.downcast_ref().is_some_and(is_missing) => Ok(()),
        copied => copied,
    }
}

/// The last lines of the step's last command.
pub async fn tail(session: &Session, status: &Status, probe: &Probe, lines: usize) -> Result<String> {
    let mut log = Vec::new();
    copy(
        session,
        status,
        probe,
        if probe.phase() == polysect_proto::Phase::Test {
            "test.log"
        } else {
            "build.log"
        },
        &mut log,
    )
    .await?;
    let text = show::text(&String::from_utf8_lossy(&log[log.len().saturating_sub(4096)..]));
    Ok(text
        .lines()
        .skip(text.lines().count().saturating_sub(lines))
        .collect::<Vec<_>>()
        .join("\n"))
}

/// The latest run that tells of the commit, after the build that it tested.
fn steps<'a>(status: &'a Status, commit: &str, all: bool) -> Result<Vec<&'a Probe>> {
    let here: Vec<&Probe> = status
        .probes
        .iter()
        .filter(|probe| probe.commit.starts_with(commit) && probe.number > 0 && !probe.running)
        .collect();
    let telling = here
        .iter()
        .rfind(|probe| probe.counts && probe.agrees)
        .or(here.iter().rfind(|probe| probe.counts));
    let last = telling
        .or(here.iter().rfind(|probe| probe.reason != "cancelled"))
        .or(here.last());
    let last = last.ok_or_else(|| {
        usage(format!(
            "bisect {} has run nothing at {}; `polysect log` shows what it has run",
            status.id,
            short(commit)
        ))
    })?;
    let build = here
        .iter()
        .rfind(|probe| last.work() == Work::Test && probe.work() == Work::Build && probe.number < last.number);
    Ok(if all {
        here.clone()
    } else {
        build.into_iter().chain([last]).copied().collect()
    })
}

/// The bytes go to stdout as they came, unless that is a terminal.
pub async fn print(session: &Session, status: &Status, commit: &str, all: bool) -> Result<()> {
    for probe in steps(status, commit, all)? {
        say!(
            "{}",
            console::style(format!(
                "{} on {}: {}",
                short(&probe.commit),
                line(&probe.worker),
                line(&probe.reason)
            ))
            .for_stderr()
            .bold()
        );
        for name in ["build.log", "test.log"] {
            let mut log = Vec::new();
            copy(session, status, probe, name, &mut log).await?;
            let log = if std::io::stdout().is_terminal() {
                show::text(&String::from_utf8_lossy(&log)).into_bytes()
            } else {
                log
            };
            drop(
                std::io::stdout()
                    .write_all(&log)
                    .and_then(|()| std::io::stdout().flush()),
            );
        }
        if !probe.kept.is_empty() {
            say!("Kept, for --save DIR: {}", line(&probe.kept.join(", ")));
        }
    }
    Ok(())
}

pub async fn run(args: Args) -> Result<()> {
    let (session, status) = Session::find(&args.target, false).await?;
    let usual = status
        .halt
        .as_ref()
        .map(|halt| &halt.commit)
        .or(status.culprit.as_ref().map(|culprit| &culprit.hash))
        .filter(|hash| !hash.is_empty());
    let commit = match &args.commit {
        Some(revision) => super::answer::resolve(&session, &status, revision)?,
        None => usual
            .cloned()
            .ok_or_else(|| usage("name the commit whose output you want"))?,
    };
    print(&session, &status, &commit, args.all).await?;
    for (folder, probe) in args.save.iter().flat_map(|folder| {
        steps(&status, &commit, args.all)
            .into_iter()
            .flatten()
            .map(move |probe| (folder, probe))
    }) {
        for name in probe.kept.iter().filter(|name| files::is_plain(Path::new(name))) {
            let path = folder.join(if args.all {
                format!("{}/{name}", probe.number)
            } else {
                name.clone()
            });
            std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
            copy(
                &session,
                &status,
                probe,
                &format!("out/{name}"),
                &mut std::fs::File::create(path)?,
            )
            .await?;
        }
    }
    Ok(())
}
