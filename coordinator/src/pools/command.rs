//! Running a pool's commands.

use std::io::{Read, Seek};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

const TIMEOUT: Duration = Duration::from_secs(120);

pub struct Command {
    pub line: String,
    pub folder: PathBuf,
    pub variables: Vec<(&'static str, String)>,
}

pub struct Failure {
    pub status: Option<i32>,
    pub why: String,
}

impl Command {
    /// What it starts in the background lives on, so its output goes to a file rather than a pipe.
    pub async fn run(self) -> Result<(), Failure> {
        let broken = |error: std::io::Error| Failure {
            status: None,
            why: format!("could not be run: {error}"),
        };
        let (mut output, mut command) = (
            tempfile::tempfile().map_err(broken)?,
            tokio::process::Command::new("sh"),
        );
        // The coordinator's own settings would be taken for the agent's.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"POLYSECT_")) {
            command.env_remove(name);
        }
        command
            .args(["-c", "--", &self.line])
            .envs(self.variables)
            .process_group(0)
            .stdin(Stdio::null());
        command.current_dir(if self.folder.is_dir() { self.folder } else { "/".into() });
        command
            .stdout(Stdio::null())
            .stderr(output.try_clone().map_err(broken)?);
        let mut child = command.spawn().map_err(broken)?;
        let group = Pid::from_raw(child.id().expect("not yet waited for") as i32);
        let Ok(ended) = tokio::time::timeout(TIMEOUT, child.wait()).await else {
            let _ = killpg(group, Signal::SIGKILL);
            return Err(Failure {
                status: None,
                why: format!("did not return within {} seconds", TIMEOUT.as_secs()),
            });
        };
        let (ended, mut said) = (ended.map_err(broken)?, Vec::new());
        if ended.success() {
            return Ok(());
        }
        let start = output.metadata().map_err(broken)?.len().saturating_sub(400);
        output
            .seek(std::io::SeekFrom::Start(start))
            .and_then(|_| output.take(400).read_to_end(&mut said))
            .map_err(broken)?;
        let said = String::from_utf8_lossy(&said)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        let why = if said.is_empty() {
            format!("ended with {ended}")
        } else {
            format!("failed: {said}")
        };
        Err(Failure {
            status: ended.code(),
            why,
        })
    }
}
