//! The one thing that needs Linux: finding processes that left a step's process group.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getsid};

/// Kills what still carries this step's `BISECT_OUT`, such as the children of `timeout` or a server started with
/// `setsid`. A daemon that has moved out of the checkout is spared: other slots may be using it (sccache, Gradle).
pub fn end_strays(out: &Path, tree: &Path) {
    let marker = [b"BISECT_OUT=", out.as_os_str().as_bytes()].concat();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok()).map(Pid::from_raw) else {
            continue;
        };
        let inside = |link: &str| fs::read_link(entry.path().join(link)).is_ok_and(|path| path.starts_with(tree));
        let marked = || {
            fs::read(entry.path().join("environ"))
                .is_ok_and(|all| all.split(|&byte| byte == 0).any(|one| one == marker))
        };
        if (getsid(Some(pid)) == getsid(None) || inside("cwd") || inside("exe")) && marked() {
            // It may have ended by itself in the meantime.
            let _ = kill(pid, Signal::SIGKILL);
        }
    }
}
