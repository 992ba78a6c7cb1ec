//! Running a shell line in a process group that is always ended.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use polysect_proto::outcome::End;
use polysect_store::git::REPOSITORY_VARIABLES;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use crate::output::{Capture, Pipes};
use crate::stop::Stop;

/// Leads the group, and kills it when its stdin closes. That happens however this process ends, kill -9 included.
const GUARD: &str = "trap '' HUP INT TERM; read -r _; kill -9 0";
/// How long a script's traps have to clean up.
const GRACE: Duration = Duration::from_secs(2);

/// When a command must stop.
#[derive(Clone, Copy)]
pub struct Limit<'a> {
    /// Zero for none.
    pub timeout_ms: u64,
    pub cancel: &'a CancellationToken,
}

impl Limit<'_> {
    pub async fn reached(self) -> End {
        tokio::select! {
            () = self.cancel.cancelled() => Stop::cancelled().0,
            () = tokio::time::sleep(Duration::from_millis(self.timeout_ms)), if self.timeout_ms > 0 => End::TimeoutMs(self.timeout_ms),
        }
    }
}

pub async fn run(
    line: &str,
    folder: &Path,
    env: &[(&str, String)],
    hidden: &[String],
    limit: Limit<'_>,
    capture: &mut Capture,
) -> io::Result<End> {
    let mut guard = Command::new("sh");
    guard
        .args(["-c", GUARD])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut guard = guard.process_group(0).spawn()?;
    let group = Pid::from_raw(guard.id().expect("not yet waited for") as i32);

    let mut command = Command::new("sh");
    command
        .args(["-c", "--", line])
        .current_dir(folder)
        .env("PWD", folder)
        .process_group(group.as_raw());
    let ours = std::env::vars_os()
        .map(|(name, _)| name)
        .filter(|name| name.as_encoded_bytes().starts_with(b"POLYSECT_"));
    for name in ours
        .chain(REPOSITORY_VARIABLES.map(Into::into))
        .chain(hidden.iter().map(Into::into))
    {
        command.env_remove(name);
    }
    command
        .envs(env.iter().cloned())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn()?;
    let mut pipes = Pipes::new(child.stdout.take().expect("piped"), child.stderr.take().expect("piped"));

    let ended = async {
        tokio::select! {
            biased;
            status = child.wait() => status.map(|status| End::Exit(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(255) as u32)),
            end = limit.reached() => Ok(end),
        }
    };
    let end = pipes.until(capture, ended).await?;
    // The guard is not yet reaped, so the group's number is still ours, and a failure means that it is empty.
    if !matches!(end, End::Exit(_)) {
        let _ = killpg(group, Signal::SIGTERM);
        let _ = pipes.until(capture, tokio::time::timeout(GRACE, child.wait())).await;
    }
    // A `tee` may still be passing on the last lines.
    pipes.drain(capture, Duration::from_millis(100)).await;
    let _ = killpg(group, Signal::SIGKILL);
    child
        .kill()
        .await
        .or_else(|error| child.try_wait()?.map(drop).ok_or(error))?;
    guard.wait().await?;
    pipes.drain(capture, Duration::from_millis(100)).await;
    Ok(end)
}
