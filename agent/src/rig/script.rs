//! The agent's side of `rig.sh`: one method for each of its verbs.

use std::io;
use std::path::Path;

use super::address::RigAddress;
use super::transport::{Remote, RigError, Transport};

const SCRIPT: &str = include_str!("rig.sh");
/// Makes its arguments lead a process group. OpenSSH does that, but not for a forced command, and dropbear never.
const AS_LEADER: &str = r#"kill -0 "-$$" 2>/dev/null || ! command -v setsid >/dev/null || exec setsid "$@"; exec "$@""#;
/// The script's exit status when someone else holds the lock.
const LOCKED: i32 = 75;

pub struct Rig {
    address: RigAddress,
    /// Our name in the rig's lock. It stays the same after a restart, so that the agent can take over its own lock.
    owner: String,
    pub transport: Box<dyn Transport>,
}

impl Rig {
    pub(super) fn new(address: RigAddress, spool: &Path, transport: Box<dyn Transport>) -> io::Result<Self> {
        let machine = nix::unistd::gethostname()?;
        let owner = polysect_text::key([
            machine.as_encoded_bytes(),
            spool.as_os_str().as_encoded_bytes(),
            address.host.as_bytes(),
        ]);
        Ok(Self {
            address,
            owner,
            transport,
        })
    }

    pub fn host(&self) -> &str {
        &self.address.host
    }

    /// A text that changes with each boot. It is empty if the rig has no way to tell.
    pub async fn boot_id(&self) -> Result<String, RigError> {
        self.call("boot", &[]).await
    }

    /// Takes the lock, which expires after `lock_secs`. Returns the absolute path of our folder on the rig.
    pub async fn lock(&self, lock_secs: u64) -> Result<String, RigError> {
        self.call("lock", &[&lock_secs.to_string()]).await
    }

    /// Extends the lock. Returns the status file's line: `running`, or numbers once the command has ended.
    pub async fn renew(&self, lock_secs: u64) -> Result<String, RigError> {
        self.call("renew", &[&lock_secs.to_string()]).await
    }

    /// Resets the status file for the next command.
    pub async fn prepare(&self) -> Result<(), RigError> {
        self.call("prepare", &[]).await?;
        Ok(())
    }

    /// Starts a shell command in `folder`.
    pub async fn run(&self, folder: &str, line: &str, variables: &[(&str, String)]) -> Result<Remote, RigError> {
        let assignments: Vec<String> = variables
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        let mut args = vec![folder, line];
        args.extend(assignments.iter().map(String::as_str));
        let argv = [vec!["sh", "-c", AS_LEADER, "sh"], self.argv("run", &args)].concat();
        self.transport.spawn(&argv).await
    }

    /// Kills what the step left running, and releases the lock.
    pub async fn unlock(&self) -> Result<(), RigError> {
        self.call("unlock", &[]).await?;
        Ok(())
    }

    fn argv<'a>(&'a self, verb: &'a str, args: &[&'a str]) -> Vec<&'a str> {
        let mut argv = vec![
            "sh",
            "-c",
            SCRIPT,
            "polysect-rig",
            verb,
            &self.address.folder,
            &self.owner,
        ];
        argv.extend(args);
        argv
    }

    /// Returns only the last line printed, since a login script may print others before it.
    async fn call(&self, verb: &str, args: &[&str]) -> Result<String, RigError> {
        let output = self.transport.run(&self.argv(verb, args)).await?;
        match output.code {
            0 => {
                let stdout = String::from_utf8_lossy(&output.stdout);
                Ok(stdout.lines().last().unwrap_or("").trim().to_owned())
            }
            LOCKED => Err(RigError::Locked),
            _ => {
                let stderr = String::from_utf8_lossy(&output.stderr);
                Err(RigError::Failed(stderr.trim().to_owned()))
            }
        }
    }
}
