//! Local bisects. One that no process is running is answered through the commands that a person would type.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;
use polysect_client::error::usage;
use polysect_proto::Answer;
use polysect_proto::answer::Kind;
use tokio::process::Command;

/// The bisects in this machine's state folder. The current program must be `polysect`.
pub trait LocalRuns: Send + Sync {
    fn state_dir(&self) -> &Path;

    /// The socket of the process that is running the bisect, if one is.
    fn socket(&self, id: &str) -> Option<PathBuf>;
}

fn polysect(runs: &dyn LocalRuns, id: &str, words: &[&str]) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(words).arg(format!("--id={id}"));
    command.arg("--state-dir").arg(runs.state_dir());
    command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::null());
    Ok(command)
}

/// Returns a sentence for each thing that the answer contradicts.
pub async fn answer(runs: &dyn LocalRuns, id: &str, answer: &Answer) -> Result<Vec<String>> {
    let word = answer.kind().word();
    let words: &[&str] = match answer.kind() {
        Kind::Undo => &["undo"],
        Kind::Retry => &["retry", &answer.commit],
        _ => &["mark", &word, &answer.commit],
    };
    let ended = polysect(runs, id, words)?.stderr(Stdio::piped()).output().await?;
    let said = String::from_utf8_lossy(&ended.stderr);
    if !ended.status.success() {
        return Err(usage(said.trim_start_matches("error: ")));
    }
    let objections = said.lines().filter(|line| line.starts_with("that contradicts"));
    Ok(objections.map(str::to_owned).collect())
}

/// Starts a run that ends with the dashboard at the latest, and returns once it has the bisect.
pub async fn resume(runs: &dyn LocalRuns, id: &str) -> Result<()> {
    let mut child = polysect(runs, id, &["resume", "--wait"])?.kill_on_drop(true).spawn()?;
    let run = tokio::spawn(async move { child.wait().await });
    while !run.is_finished() && runs.socket(id).is_none() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    // The other exit statuses tell how the bisect ended.
    if run.is_finished() && matches!(run.await??.code(), Some(1 | 2)) {
        return Err(usage(
            "the bisect could not be resumed; the terminal of `polysect ui` says why",
        ));
    }
    Ok(())
}
