//! The way to reach a rig: run commands on it, and copy folders to and from it.

use std::io;
use std::path::Path;
use std::pin::Pin;

use async_trait::async_trait;
use tokio::io::AsyncWrite;

use crate::process::Pipes;

/// What a transport is told about a rig.
pub struct Target<'a> {
    /// The `HOST` of the user's `HOST[:DIR]`.
    pub host: &'a str,
    pub ssh_config: Option<&'a Path>,
}

/// Makes a transport without connecting. Returns None if the rig is for another transport.
pub type Open = fn(&Target) -> io::Result<Option<Box<dyn Transport>>>;

/// Any call may be cancelled by dropping its future. Calls may overlap: the lock is renewed while a command runs.
#[async_trait]
pub trait Transport: Send + Sync {
    /// Connects, unless the last connection still works.
    async fn connect(&self) -> Result<(), RigError>;

    async fn disconnect(&self);

    /// Runs a short command to its end, with no input. It fails if the rig does not answer in time.
    async fn run(&self, argv: &[&str]) -> Result<Output, RigError>;

    /// Starts a command that may run for long. Its stdin stays open.
    async fn spawn(&self, argv: &[&str]) -> Result<Remote, RigError>;

    /// Copies a local folder to the rig, with its links and modes. A changed file may have the same size and date.
    async fn push(&self, local: &Path, remote: &str, extras: Extras) -> Result<(), RigError>;

    /// Copies a folder from the rig, leaving out files larger than `max_file_bytes`.
    async fn pull(&self, remote: &str, local: &Path, max_file_bytes: u64) -> Result<(), RigError>;
}

#[derive(Debug)]
pub enum RigError {
    /// The rig does not answer.
    Unreachable(String),
    /// Someone else holds the rig's lock.
    Locked,
    /// A command could not be started from this machine, which is not the rig's fault.
    CannotSpawn(String),
    Failed(String),
}

/// What a push does with files that only the rig has.
#[derive(Clone, Copy)]
pub enum Extras {
    Delete,
    Keep,
}

/// The result of a short command.
pub struct Output {
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// A command that is running on a rig.
pub struct Remote {
    pub pipes: Pipes,
    pub handle: Handle,
}

pub struct Handle {
    /// Nothing is written to it. Closing it tells `rig.sh` to end the command.
    pub stdin: Box<dyn AsyncWrite + Send>,
    /// Completes when the command's channel closes, whether the command ended or the connection broke.
    /// Dropping it closes the channel.
    pub closed: Pin<Box<dyn Future<Output = ()> + Send>>,
}
