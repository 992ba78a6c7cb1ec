//! The link to one rig: an ssh master, the calls of `rig.sh` over it, and rsync.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use openssh::{ControlPersist, KnownHosts, OwningCommand, Session, SessionBuilder, Stdio};
use polysect_store::files;
use tokio::sync::Mutex;

use crate::Config;

const SCRIPT: &str = include_str!("rig.sh");

/// `HOST[:DIR]`.
#[derive(Clone, Debug)]
pub struct RigAddress {
    pub host: String,
    /// From the home folder, unless it is absolute.
    pub folder: String,
}

impl FromStr for RigAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let after_brackets = text.split('/').next().and_then(|start| start.rfind(']')).unwrap_or(0);
        let colon = text[after_brackets..]
            .find(':')
            .map_or(text.len(), |at| after_brackets + at);
        let (host, folder) = (
            text[..colon].replace(['[', ']'], ""),
            text.get(colon + 1..).unwrap_or(""),
        );
        if host.is_empty()
            || host.starts_with('-')
            || host.contains(|c: char| c.is_whitespace() || c == '/')
            || folder.starts_with("//")
        {
            return Err(format!("`{text}` is not of the form HOST or HOST:DIR"));
        }
        if folder.parse::<u16>().is_ok() {
            return Err(format!(
                "`{text}` names a folder, not a port; give the port in your ssh configuration"
            ));
        }
        let folder = match folder.strip_prefix("~/").unwrap_or(folder) {
            "" => "./.cache".to_owned(),
            "~" => ".".to_owned(),
            absolute if absolute.starts_with('/') => absolute.to_owned(),
            relative => format!("./{relative}"),
        };
        Ok(Self { host, folder })
    }
}

#[derive(Debug)]
pub(crate) enum LinkError {
    /// The rig does not answer.
    Dead(String),
    /// Someone else holds its lock.
    Taken,
    Failed(String),
}

pub(crate) struct Link {
    pub address: RigAddress,
    /// The same after a restart, so that the agent can take over its own lock.
    owner: String,
    ssh_config: Option<PathBuf>,
    session: Mutex<Option<Arc<Session>>>,
    sockets: tempfile::TempDir,
}

fn dead(error: openssh::Error) -> LinkError {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    LinkError::Dead(
        causes
            .last()
            .map(ToString::to_string)
            .unwrap_or_default()
            .trim()
            .to_owned(),
    )
}

impl Link {
    pub fn new(address: RigAddress, config: &Config) -> std::io::Result<Self> {
        let machine = nix::unistd::gethostname()?;
        let owner = [
            machine.as_encoded_bytes(),
            config.spool.as_os_str().as_encoded_bytes(),
            address.host.as_bytes(),
        ];
        let owner = polysect_text::key(owner);
        Ok(Self {
            address,
            owner,
            ssh_config: config.ssh_config.clone(),
            session: Mutex::default(),
            sockets: files::socket_dir()?,
        })
    }

    fn config_flags(&self) -> Vec<String> {
        self.ssh_config
            .iter()
            .flat_map(|path| ["-F".to_owned(), path.to_string_lossy().into_owned()])
            .collect()
    }

    /// Connects, unless the last connection still stands.
    pub async fn connect(&self) -> Result<(), LinkError> {
        let mut session = self.session.lock().await;
        if let Some(old) = &*session
            && old.check().await.is_ok()
        {
            return Ok(());
        }
        *session = None;
        // The crate always sets this option, so it must be told what the user's configuration says.
        let settings = tokio::process::Command::new("ssh")
            .args(self.config_flags())
            .args(["-G", &self.address.host])
            .output()
            .await;
        let settings = settings
            .map_err(|error| LinkError::Failed(format!("ssh could not be run: {error}")))?
            .stdout;
        let says = |line: &str| {
            String::from_utf8_lossy(&settings)
                .lines()
                .any(|setting| setting == line)
        };
        let mut builder = SessionBuilder::default();
        builder
            .known_hosts_check(
                match (says("stricthostkeychecking true"), says("stricthostkeychecking false")) {
                    (true, _) => KnownHosts::Strict,
                    (_, true) => KnownHosts::Accept,
                    _ => KnownHosts::Add,
                },
            )
            .connect_timeout(Duration::from_secs(10))
            .server_alive_interval(Duration::from_secs(6))
            .control_directory(self.sockets.path())
            .control_persist(ControlPersist::IdleFor(NonZeroUsize::new(60).expect("not zero")));
        if let Some(path) = &self.ssh_config {
            builder.config_file(path);
        }
        let connected = tokio::time::timeout(Duration::from_secs(30), builder.connect(&self.address.host)).await;
        *session = Some(Arc::new(
            connected
                .map_err(|_| LinkError::Dead("it does not answer".to_owned()))?
                .map_err(dead)?,
        ));
        Ok(())
    }

    pub async fn disconnect(&self) {
        let session = self.session.lock().await.take();
        polysect_store::blocking(move || drop(session)).await;
    }

    async fn session(&self) -> Result<Arc<Session>, LinkError> {
        self.session
            .lock()
            .await
            .clone()
            .ok_or_else(|| LinkError::Dead("not connected".to_owned()))
    }

    pub async fn command(&self, verb: &str, args: &[String]) -> Result<OwningCommand<Arc<Session>>, LinkError> {
        let mut command = self.session().await?.arc_command("exec");
        command
            .args([
                "sh",
                "-c",
                SCRIPT,
                "polysect-rig",
                verb,
                &self.address.folder,
                &self.owner,
            ])
            .args(args);
        Ok(command)
    }

    /// Returns the last line printed: a login script may print others before it.
    pub async fn call(&self, verb: &str, args: &[String]) -> Result<String, LinkError> {
        let mut command = self.command(verb, args).await?;
        let output = tokio::time::timeout(Duration::from_secs(45), command.stdin(Stdio::null()).output()).await;
        let output = output
            .map_err(|_| LinkError::Dead("it does not answer".to_owned()))?
            .map_err(dead)?;
        match output.status.code() {
            Some(0) => Ok(String::from_utf8_lossy(&output.stdout)
                .lines()
                .last()
                .unwrap_or("")
                .trim()
                .to_owned()),
            Some(75) => Err(LinkError::Taken),
            Some(_) => Err(LinkError::Failed(
                String::from_utf8_lossy(&output.stderr).trim().to_owned(),
            )),
            None => Err(LinkError::Dead("ssh was killed".to_owned())),
        }
    }

    /// Makes the rig's folder `there` equal to `here`, or with `prune` off, adds to it. Files are compared by
    /// content, since a changed one may keep its size and date.
    pub async fn push(&self, here: &Path, there: &str, prune: bool) -> Result<(), LinkError> {
        let flags = [
            "--links",
            "--perms",
            "--checksum",
            if prune { "--delete" } else { "--force" },
        ];
        self.rsync(&flags, format!("{}/", here.display()), self.remote(there))
            .await
    }

    pub async fn pull(&self, there: &str, here: &Path) -> Result<(), LinkError> {
        let most = format!("--max-size={}", polysect_store::limits::KEPT);
        self.rsync(
            &["--chmod=u+rwX", &most],
            self.remote(there),
            format!("{}/", here.display()),
        )
        .await
    }

    fn remote(&self, folder: &str) -> String {
        let (user, host) = self
            .address
            .host
            .rsplit_once('@')
            .map_or((String::new(), &*self.address.host), |(user, host)| {
                (format!("{user}@"), host)
            });
        if host.contains(':') {
            format!("{user}[{host}]:{folder}/")
        } else {
            format!("{user}{host}:{folder}/")
        }
    }

    async fn rsync(&self, flags: &[&str], from: String, to: String) -> Result<(), LinkError> {
        let socket = self.session().await?.control_socket().to_string_lossy().into_owned();
        let words = ["ssh", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10", "-S", &socket]
            .map(str::to_owned)
            .into_iter();
        // rsync splits this at spaces, and takes a doubled quote for a quote.
        let shell: Vec<String> = words
            .chain(self.config_flags())
            .map(|word| format!("'{}'", word.replace('\'', "''")))
            .collect();
        let mut rsync = tokio::process::Command::new("rsync");
        rsync
            .args(["--recursive", "-s", "--timeout=300", "-e", &shell.join(" ")])
            .args(flags)
            .args(["--", &from, &to]);
        let output = rsync
            .stdin(std::process::Stdio::null())
            .kill_on_drop(true)
            .output()
            .await;
        let output = output.map_err(|error| LinkError::Failed(format!("rsync could not be run: {error}")))?;
        match output.status.success() {
            true => Ok(()),
            false => Err(LinkError::Failed(format!(
                "rsync failed: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            ))),
        }
    }
}
