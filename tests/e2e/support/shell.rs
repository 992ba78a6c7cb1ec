//! Shell commands that run apart from the user's settings, and looks at files, ports and processes.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// Only a test that has failed waits this long.
pub const PATIENCE: Duration = Duration::from_secs(240);

pub fn shell(folder: &Path, line: &str) -> Command {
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
