//! `polysect output`: prints the logs of a commit's steps, and saves the files that they kept.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Result;
use polysect_client::error::usage;
use polysect_client::kept::{OUT, StepFiles};
use polysect_proto::{Probe, Status};
use polysect_store::files::is_plain;

use crate::place::Target;
use crate::session::Session;
use crate::terminal::logs;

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

pub async fn run(args: Args) -> Result<()> {
    let (session, status) = Session::find(&args.target).await?;
    let commit = match &args.commit {
        Some(revision) => session.resolve(&status, revision)?,
        None => usual_commit(&status).ok_or_else(|| usage("name the commit whose output you want"))?,
    };
    let steps = logs::steps_at(&status, &commit, args.all)?;
    logs::print(&session, &status, &steps).await?;

    let Some(folder) = args.save else { return Ok(()) };
    let files = StepFiles::new(&session.connection, &status.id);
    for step in steps {
        if args.all {
            save(files, step, &folder.join(step.number.to_string())).await?;
        } else {
            save(files, step, &folder).await?;
        }
    }
    Ok(())
}

fn usual_commit(status: &Status) -> Option<String> {
    let hash = match &status.halt {
        Some(halt) => &halt.commit,
        None => &status.culprit.as_ref()?.hash,
    };
    (!hash.is_empty()).then(|| hash.clone())
}

async fn save(files: StepFiles<'_>, step: &Probe, folder: &Path) -> Result<()> {
    // The names come from an agent, and must not lead out of the folder.
    for name in step.kept.iter().filter(|name| is_plain(Path::new(name))) {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        let mut file = File::create(path)?;
        files
            .copy_if_kept(step.number, &format!("{OUT}{name}"), &mut file)
            .await?;
    }
    Ok(())
}
