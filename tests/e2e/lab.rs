//! A scratch folder, and the binary under test.

use std::cell::Cell;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::Value;

use crate::history::{BUG, History, Plan};

pub const BINARY: &str = env!("CARGO_BIN_EXE_polysect");
/// Only a test that has failed waits this long.
const PATIENCE: Duration = Duration::from_secs(240);

fn shell(folder: &Path, line: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", line]).current_dir(folder).stdin(Stdio::null());
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("POLYSECT_") || name.starts_with("GIT_")) {
        command.env_remove(name);
    }
    // These would change how the output is wrapped, coloured and translated.
    command
        .env_remove("COLUMNS")
        .env_remove("CLICOLOR_FORCE")
        .env("LANGUAGE", "C");
    command.envs([
        (
            "GIT_CONFIG_GLOBAL",
            concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/e2e/gitconfig"),
        ),
        ("GIT_CONFIG_NOSYSTEM", "1"),
    ]);
    command
}

/// Runs a shell line that must succeed.
pub fn sh(folder: &Path, line: &str) -> String {
    let output = shell(folder, line).output().unwrap();
    assert!(
        output.status.success(),
        "{line}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn git(folder: &Path, line: &str) -> String {
    sh(folder, &format!("git {line}"))
}

pub fn quoted(text: &str) -> String {
    shell_words::quote(text).into_owned()
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(30));
    }
}

pub fn is_alive(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub fn free_port() -> u16 {
    // Below the range that outgoing connections take theirs from.
    std::iter::repeat_with(|| fastrand::u16(10_000..32_000))
        .find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

pub fn read(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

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

pub struct Lab {
    pub root: PathBuf,
    /// Where commands run.
    pub repo: PathBuf,
    jobs: Cell<u32>,
    _folder: tempfile::TempDir,
}

impl Lab {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        Self {
            repo: root.join("repo"),
            root,
            jobs: Cell::new(0),
            _folder: folder,
        }
    }

    pub fn of(plan: Plan) -> (Self, History) {
        let lab = Self::new();
        let history = plan.write(&lab.repo);
        (lab, history)
    }

    /// A straight history with the bug from `culprit` on.
    pub fn planted(commits: usize, culprit: usize) -> (Self, History) {
        Self::of(Plan::new().line(commits, &[(culprit, BUG)]))
    }

    pub fn at(&self, name: &str) -> String {
        self.root.join(name).to_str().unwrap().to_owned()
    }

    /// Returns its path. One that starts with `#!` can be run.
    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) -> String {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, &text).unwrap();
        fs::set_permissions(
            &path,
            fs::Permissions::from_mode(if text.as_ref().starts_with(b"#!") { 0o755 } else { 0o644 }),
        )
        .unwrap();
        self.at(name)
    }

    /// The flag for a test that logs each run, with `$LAB` set to the scratch folder.
    pub fn test(&self, body: &str) -> String {
        format!(
            "--test {}",
            quoted(&format!(
                "LAB={}; echo \"$BISECT_COMMIT $BISECT_WORKER\" >>$LAB/runs\n{body}",
                self.root.display()
            ))
        )
    }

    /// The commit and the worker of each run so far.
    pub fn runs(&self) -> Vec<(String, String)> {
        read(self.root.join("runs"))
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(commit, worker)| (commit.to_owned(), worker.to_owned()))
            .collect()
    }

    pub fn forget_runs(&self) {
        self.write("runs", "");
    }

    pub fn spawn(&self, line: &str) -> Job {
        let output = self
            .root
            .join(format!("job-{}", self.jobs.replace(self.jobs.get() + 1)));
        let [out, err] = ["out", "err"].map(|name| File::create(output.with_extension(name)).unwrap());
        let mut command = shell(if self.repo.exists() { &self.repo } else { &self.root }, line);
        command
            .env("POLYSECT_STATE_DIR", self.root.join("state"))
            .stdin(Stdio::piped())
            .stdout(out)
            .stderr(err)
            .process_group(0);
        Job {
            child: command.spawn().unwrap(),
            output,
        }
    }

    /// `words` are read by a shell.
    pub fn start(&self, words: &str) -> Job {
        self.spawn(&format!("exec {} {words}", quoted(BINARY)))
    }

    pub fn call(&self, words: &str) -> Ended {
        self.start(words).wait()
    }

    pub fn start_run(&self, flags: &str) -> Job {
        self.start(&format!("run --json --good good {flags}"))
    }

    pub fn run(&self, flags: &str) -> Ended {
        self.start_run(flags).wait()
    }
}

/// The kinds of a result's notes.
pub fn notes(result: &Value) -> Vec<&str> {
    result["notes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|note| note["kind"].as_str().unwrap())
        .collect()
}
