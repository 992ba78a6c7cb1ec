//! Running the git program, for what libgit2 does not do: filters, partial clones, fetching, patches.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

/// Variables that point git at some repository. They are set when a hook or an alias starts us.
pub const REPOSITORY_VARIABLES: [&str; 10] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_PREFIX",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_SHALLOW_FILE",
    "GIT_GRAFT_FILE",
];

/// These override any of the user's settings that would run hooks, leave daemons behind or leave files out.
const SETTINGS: [&str; 9] = [
    "core.hooksPath=.git/no-hooks",
    "core.fsmonitor=false",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.ignoreStat=false",
    "submodule.recurse=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "safe.bareRepository=all",
];

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    /// git exited with a status other than 0, and printed this.
    #[error("{0}")]
    Refused(String),
    /// git could not be run, or was killed.
    #[error("git could not be run: {0}")]
    Broken(#[from] io::Error),
}

/// A git command that has not been run yet.
pub struct Git {
    command: Command,
    input: Vec<u8>,
}

/// A git command that runs in `folder`, with the user's configuration.
pub fn git<S: AsRef<OsStr>>(folder: &Path, args: impl IntoIterator<Item = S>) -> Git {
    let mut command = Command::new("git");
    command
        .current_dir(folder)
        .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]))
        .args(args);
    for name in REPOSITORY_VARIABLES {
        command.env_remove(name);
    }
    command
        .env("GIT_NO_REPLACE_OBJECTS", "1")
        .env("GIT_OPTIONAL_LOCKS", "0")
        .env("LC_ALL", "C");
    // Writing to a pipe, rev-list would flush after each commit. Other commands may start filters, which need flushes.
    let subcommand = command.get_args().nth(2 * SETTINGS.len());
    if subcommand == Some("rev-list".as_ref()) {
        command.env("GIT_FLUSH", "0");
    }
    Git {
        command,
        input: Vec::new(),
    }
}

impl Git {
    pub fn args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// Sets the input to these lines.
    pub fn lines_in<S: AsRef<str>>(self, lines: impl IntoIterator<Item = S>) -> Self {
        let mut text = String::new();
        for line in lines {
            text.push_str(line.as_ref());
            text.push('\n');
        }
        self.input(text)
    }

    /// For work that nobody watches. git asks for no password, and does not get Ctrl-C: its death could pass for a
    /// failure of the commit.
    pub fn unattended(mut self) -> Self {
        self.command.env("GIT_TERMINAL_PROMPT", "0").process_group(0);
        crate::terminal::withhold(&mut self.command);
        self
    }

    pub fn into_command(self) -> Command {
        self.command
    }

    /// Runs git, and returns its stdout.
    pub fn bytes(mut self) -> Result<Vec<u8>, GitError> {
        let stdin = if self.input.is_empty() {
            Stdio::null()
        } else {
            Stdio::piped()
        };
        let mut child = self
            .command
            .stdin(stdin)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let output = std::thread::scope(|scope| {
            if let Some(mut stdin) = child.stdin.take() {
                // An error here needs no report: if git stops reading, it has failed and prints why.
                scope.spawn(move || stdin.write_all(&self.input));
            }
            child.wait_with_output()
        })?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        match output.status.code() {
            Some(0) => Ok(output.stdout),
            Some(_) => Err(GitError::Refused(
                stderr.trim().trim_start_matches("fatal: ").to_owned(),
            )),
            None => Err(io::Error::other(format!("it ended with {}", output.status)).into()),
        }
    }

    pub fn text(self) -> Result<String, GitError> {
        let stdout = self.bytes()?;
        Ok(String::from_utf8_lossy(&stdout).trim_end_matches('\n').to_owned())
    }

    pub fn lines(self) -> Result<Vec<String>, GitError> {
        Ok(self.text()?.lines().map(str::to_owned).collect())
    }

    /// Runs git, and returns whether it exited with status 0.
    pub fn succeeds(self) -> Result<bool, GitError> {
        match self.bytes() {
            Ok(_) => Ok(true),
            Err(GitError::Refused(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }
}

/// The fields of output that git wrote with `-z`.
pub fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

pub fn is_hash(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// One setting, as text for a git configuration file.
pub fn setting(key: &str, value: &str) -> String {
    let (section, rest) = key.split_once('.').unwrap_or((key, ""));
    match rest.rsplit_once('.') {
        Some((subsection, name)) => format!("[{section} {}]\n\t{name} = {}\n", quoted(subsection), quoted(value)),
        None => format!("[{section}]\n\t{rest} = {}\n", quoted(value)),
    }
}

fn quoted(text: &str) -> String {
    let escaped = text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    format!("\"{escaped}\"")
}
