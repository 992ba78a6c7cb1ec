//! A running process, and checks on how it ended.

use std::fs::File;
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::Value;

use super::shell::{PATIENCE, read, wait_until};

#[derive(Debug)]
pub struct Ended {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.stderr, self.stdout);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(
            self.stdout.contains(words) || self.stderr.contains(words),
            "no `{words}` in:\n{}{}",
            self.stderr,
            self.stdout
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON: {self:?}"))
    }

    #[track_caller]
    pub fn found(self, culprit: &str) -> Value {
        let ended = self.exits(0);
        assert_eq!(
            (ended.json()["culprit"].as_str(), ended.json()["verified"].as_bool()),
            (Some(culprit), Some(true)),
            "{}",
            ended.stderr
        );
        ended.json()
    }

    #[track_caller]
    pub fn halted(self, reason: &str) -> Value {
        let ended = self.exits(4);
        assert_eq!(ended.json()["halt"]["reason"], reason, "{}", ended.stderr);
        ended.json()["halt"].clone()
    }

    #[track_caller]
    pub fn refused(self, naming: &str) {
        self.exits(2).says(naming);
    }
}

/// A process in a group of its own, which is killed when this is dropped.
pub struct Job {
    pub child: Child,
    output: PathBuf,
}

impl Job {
    /// Starts the command. What it prints goes to two files, named as `output` with `.out` and `.err`.
    pub fn start(mut command: Command, output: PathBuf) -> Self {
        let [out, err] = ["out", "err"].map(|name| File::create(output.with_extension(name)).unwrap());
        command.stdin(Stdio::piped()).stdout(out).stderr(err).process_group(0);
        let child = command.spawn().unwrap();
        Self { child, output }
    }

    pub fn stderr(&self) -> String {
        read(self.output.with_extension("err"))
    }

    pub fn stdout(&self) -> String {
        read(self.output.with_extension("out"))
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    pub fn wait(mut self) -> Ended {
        let deadline = Instant::now() + PATIENCE;
        while self.child.try_wait().unwrap().is_none() {
            assert!(Instant::now() < deadline, "still running:\n{}", self.stderr());
            std::thread::sleep(Duration::from_millis(10));
        }
        Ended {
            code: self.child.wait().unwrap().code().unwrap_or(-1),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL).unwrap();
            self.child.wait().unwrap();
        }
    }
}

/// Waits for a server's port, and fails at once if the server has gone.
#[track_caller]
pub fn wait_for_port(server: &mut Job, port: u16) {
    wait_until("a server's port", || {
        assert!(
            server.child.try_wait().unwrap().is_none(),
            "a server has ended:\n{}",
            server.stderr()
        );
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
}
