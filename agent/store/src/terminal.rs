//! Keeping a background command away from the terminal. Asking for a password there would stop it for good.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::LazyLock;

use nix::libc;

static TERMINAL: LazyLock<Option<File>> = LazyLock::new(|| File::open("/dev/tty").ok());

/// The command cannot open `/dev/tty`. Unlike with `setsid`, it can still join a process group of ours.
#[allow(unsafe_code)]
pub fn withhold(command: &mut Command) {
    let Some(terminal) = TERMINAL.as_ref().map(File::as_raw_fd) else {
        return;
    };
    // SAFETY: between fork and exec this makes one system call, on a file that is never closed.
    // The call fails only if the terminal has gone already.
    unsafe {
        command.pre_exec(move || {
            libc::ioctl(terminal, libc::TIOCNOTTY);
            Ok(())
        });
    }
}
