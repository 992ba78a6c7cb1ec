//! Running one of a pool's commands.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::process::Child;

const TIMEOUT: Duration = Duration::from_secs(120);
/// How much of the end of its stderr goes into a failure.
const TAIL_BYTES: u64 = 400;

pub struct Command {
    pub line: String,
    pub folder: PathBuf,
    pub variables: Vec<(&'static str, String)>,
}

pub struct Failure {
    pub status: Option<i32>,
    pub why: String,
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self {
            status: None,
            why: format!("could not be run: {error}"),
        }
    }
}

impl Command {
    pub async fn run(self) -> Result<(), Failure> {
        // What it starts in the background lives on, so its output goes to a file rather than a pipe.
        let stderr = tempfile::tempfile()?;
        let mut child = self.spawn(stderr.try_clone()?)?;
        let group = Pid::from_raw(child.id().expect("not yet waited for") as i32);
        let Ok(ended) = tokio::time::timeout(TIMEOUT, child.wait()).await else {
            let _ = killpg(group, Signal::SIGKILL);
            return Err(Failure {
                status: None,
                why: format!("did not return within {} seconds", TIMEOUT.as_secs()),
            });
        };
        let ended = ended?;
        if ended.success() {
            return Ok(());
        }
        let said = tail_in_one_line(stderr)?;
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

    fn spawn(self, stderr: File) -> io::Result<Child> {
        let mut command = tokio::process::Command::new("sh");
        // The coordinator's own settings would be taken for the agent's.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"POLYSECT_")) {
            command.env_remove(name);
        }
        command
            .args(["-c", "--", &self.line])
            .envs(self.variables)
            .process_group(0);
        command.current_dir(if self.folder.is_dir() { self.folder } else { "/".into() });
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(stderr)
            .spawn()
    }
}

fn tail_in_one_line(mut file: File) -> io::Result<String> {
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    let mut tail = Vec::new();
    file.take(TAIL_BYTES).read_to_end(&mut tail)?;
    Ok(String::from_utf8_lossy(&tail)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" "))
}
