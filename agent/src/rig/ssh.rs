//! The ssh transport: one master connection for each rig, which commands and rsync share.

use std::error::Error;
use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use openssh::{ControlPersist, KnownHosts, OwningCommand, Session, SessionBuilder, Stdio};
use polysect_store::{blocking, files};
use tokio::process::Command;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::transport::{Extras, Handle, Output, Remote, RigError, Target, Transport};
use crate::process::Pipes;

/// For connecting and logging in together.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);
const SHORT_COMMAND_TIMEOUT: Duration = Duration::from_secs(45);
/// An unused master exits after this long, so that a killed agent does not leave it behind.
const MASTER_IDLE_SECS: NonZeroUsize = NonZeroUsize::new(60).expect("not zero");

pub fn open(target: &Target) -> io::Result<Option<Box<dyn Transport>>> {
    Ok(Some(Box::new(Ssh {
        host: target.host.to_owned(),
        config_file: target.ssh_config.map(Path::to_owned),
        session: Mutex::default(),
        sockets: files::socket_dir()?,
    })))
}

struct Ssh {
    host: String,
    config_file: Option<PathBuf>,
    session: Mutex<Option<Arc<Session>>>,
    sockets: tempfile::TempDir,
}

#[async_trait]
impl Transport for Ssh {
    async fn connect(&self) -> Result<(), RigError> {
        let mut session = self.session.lock().await;
        if let Some(old) = &*session
            && old.check().await.is_ok()
        {
            return Ok(());
        }
        *session = None;
        let builder = self.session_builder().await?;
        let new = within(LOGIN_TIMEOUT, builder.connect(&self.host)).await?;
        *session = Some(Arc::new(new));
        Ok(())
    }

    async fn disconnect(&self) {
        let session = self.session.lock().await.take();
        // Dropping a session waits for `ssh -O exit`.
        blocking(move || drop(session)).await;
    }

    async fn run(&self, argv: &[&str]) -> Result<Output, RigError> {
        let mut command = self.command(argv).await?;
        let output = within(SHORT_COMMAND_TIMEOUT, command.stdin(Stdio::null()).output()).await?;
        let Some(code) = output.status.code() else {
            return Err(RigError::Unreachable("ssh was killed".to_owned()));
        };
        Ok(Output {
            code,
            stdout: output.stdout,
            stderr: output.stderr,
        })
    }

    async fn spawn(&self, argv: &[&str]) -> Result<Remote, RigError> {
        let mut command = self.command(argv).await?;
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let spawned = command.spawn().await;
        let mut child = spawned.map_err(|error| RigError::CannotSpawn(format!("ssh could not be run: {error}")))?;
        let stdin = child.stdin().take().expect("piped");
        let stdout = child.stdout().take().expect("piped");
        let stderr = child.stderr().take().expect("piped");
        let closed = async move {
            // ssh's status cannot tell a failed command from a broken connection.
            let _ = child.wait().await;
        };
        Ok(Remote {
            pipes: Pipes::new(stdout, stderr),
            handle: Handle {
                stdin: Box::new(stdin),
                closed: Box::pin(closed),
            },
        })
    }

    async fn push(&self, local: &Path, remote: &str, extras: Extras) -> Result<(), RigError> {
        let extras = match extras {
            Extras::Delete => "--delete",
            Extras::Keep => "--force",
        };
        let flags = ["--links", "--perms", "--checksum", extras];
        self.rsync(&flags, &local_folder(local), &self.remote_folder(remote))
            .await
    }

    async fn pull(&self, remote: &str, local: &Path, max_file_bytes: u64) -> Result<(), RigError> {
        let max_size = format!("--max-size={max_file_bytes}");
        let flags = ["--chmod=u+rwX", &max_size];
        self.rsync(&flags, &self.remote_folder(remote), &local_folder(local))
            .await
    }
}

impl Ssh {
    fn config_flags(&self) -> Vec<String> {
        match &self.config_file {
            Some(path) => vec!["-F".to_owned(), path.to_string_lossy().into_owned()],
            None => Vec::new(),
        }
    }

    async fn session_builder(&self) -> Result<SessionBuilder, RigError> {
        let host_key_policy = self.host_key_policy().await?;
        let mut builder = SessionBuilder::default();
        builder
            .known_hosts_check(host_key_policy)
            .connect_timeout(Duration::from_secs(10))
            .server_alive_interval(Duration::from_secs(6))
            .control_directory(self.sockets.path())
            .control_persist(ControlPersist::IdleFor(MASTER_IDLE_SECS));
        if let Some(path) = &self.config_file {
            builder.config_file(path);
        }
        Ok(builder)
    }

    /// The user's `StrictHostKeyChecking`. The openssh crate always overrides that option, so we must pass it on.
    async fn host_key_policy(&self) -> Result<KnownHosts, RigError> {
        let output = Command::new("ssh")
            .args(self.config_flags())
            .args(["-G", &self.host])
            .output()
            .await
            .map_err(|error| RigError::Failed(format!("ssh could not be run: {error}")))?;
        let settings = String::from_utf8_lossy(&output.stdout);
        let value = settings
            .lines()
            .find_map(|line| line.strip_prefix("stricthostkeychecking "));
        Ok(match value {
            Some("true") => KnownHosts::Strict,
            Some("false") => KnownHosts::Accept,
            _ => KnownHosts::Add,
        })
    }

    async fn session(&self) -> Result<Arc<Session>, RigError> {
        let session = self.session.lock().await.clone();
        session.ok_or_else(|| RigError::Unreachable("not connected".to_owned()))
    }

    /// sshd makes the login shell lead a process group, and `exec` gives the command its place.
    async fn command(&self, argv: &[&str]) -> Result<OwningCommand<Arc<Session>>, RigError> {
        let mut command = self.session().await?.arc_command("exec");
        command.args(argv);
        Ok(command)
    }

    /// A folder on the rig, as rsync names it. An IPv6 address needs brackets.
    fn remote_folder(&self, folder: &str) -> String {
        let host_start = self.host.rfind('@').map_or(0, |at| at + 1);
        let (user, host) = self.host.split_at(host_start);
        if host.contains(':') {
            format!("{user}[{host}]:{folder}/")
        } else {
            format!("{user}{host}:{folder}/")
        }
    }

    /// The ssh command with which rsync uses our connection.
    async fn rsync_shell(&self) -> Result<String, RigError> {
        let socket = self.session().await?.control_socket().to_string_lossy().into_owned();
        let config_flags = self.config_flags();
        let mut words = vec!["ssh", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10", "-S", &socket];
        words.extend(config_flags.iter().map(String::as_str));
        // rsync splits the command at spaces, and reads a doubled quote as one quote.
        let quote = |word: &str| format!("'{}'", word.replace('\'', "''"));
        let quoted: Vec<String> = words.into_iter().map(quote).collect();
        Ok(quoted.join(" "))
    }

    async fn rsync(&self, flags: &[&str], from: &str, to: &str) -> Result<(), RigError> {
        let shell = self.rsync_shell().await?;
        let output = Command::new("rsync")
            .args(["--recursive", "-s", "--timeout=300", "-e", &shell])
            .args(flags)
            .args(["--", from, to])
            .stdin(std::process::Stdio::null())
            .kill_on_drop(true)
            .output()
            .await
            .map_err(|error| RigError::Failed(format!("rsync could not be run: {error}")))?;
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            return Err(RigError::Failed(format!("rsync failed: {}", stderr.trim())));
        }
        Ok(())
    }
}

/// The slash makes rsync copy what is in the folder.
fn local_folder(folder: &Path) -> String {
    format!("{}/", folder.display())
}

/// The rig counts as unreachable if `call` fails or takes too long.
async fn within<T>(limit: Duration, call: impl Future<Output = Result<T, openssh::Error>>) -> Result<T, RigError> {
    match timeout(limit, call).await {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(error)) => Err(RigError::Unreachable(root_cause(&error))),
        Err(_) => Err(RigError::Unreachable("it does not answer".to_owned())),
    }
}

fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string().trim().to_owned()
}
