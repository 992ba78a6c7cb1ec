//! The one thing that needs Linux: finding processes that left a step's process group.

use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getsid};

/// Kills what still carries this step's `BISECT_OUT`, such as the children of `timeout` or a server started with
/// `setsid`. A daemon that has moved out of the checkout is spared: other slots may be using it (sccache, Gradle).
pub fn end_strays(out: &Path, tree: &Path) {
    let marker = [b"BISECT_OUT=", out.as_os_str().as_bytes()].concat();
    let mut environment = vec![0; 1 << 21];
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let Some(pid) = entry
            .file_name()
            .to_str()
            .and_then(|name| name.parse().ok())
            .map(Pid::from_raw)
        else {
            continue;
        };
        let inside = |link: &str| fs::read_link(entry.path().join(link)).is_ok_and(|path| path.starts_with(tree));
        let mut marked = || {
            // An exec cuts short what is read in pieces, and while it lasts there is nothing to read.
            let mut read =
                || fs::File::open(entry.path().join("environ")).and_then(|mut file| file.read(&mut environment));
            let mut length = read().unwrap_or(0);
            for pause in [1, 4, 16, 64] {
                if length > 0 || !inside("cwd") {
                    break;
                }
                std::thread::sleep(Duration::from_millis(pause));
                length = read().unwrap_or(0);
            }
            environment[..length].split(|&byte| byte == 0).any(|one| one == marker)
        };
        if (getsid(Some(pid)) == getsid(None) || inside("cwd") || inside("exe")) && marked() {
            // It may have ended by itself in the meantime.
            let _ = kill(pid, Signal::SIGKILL);
        }
    }
}

#[test]
fn a_stray_is_found_while_it_turns_into_another_program() {
    use std::os::unix::process::ExitStatusExt;
    let tree = tempfile::tempdir().unwrap();
    let (tree, out) = (tree.path().canonicalize().unwrap(), tree.path().join("out"));
    for _ in 0..40 {
        let mut chain = std::process::Command::new("env");
        chain
            .args(["env"; 30])
            .args(["sleep", "2"])
            .current_dir(&tree)
            .env("BISECT_OUT", &out);
        let mut stray = chain.spawn().unwrap();
        end_strays(&out, &tree);
        assert_eq!(stray.wait().unwrap().signal(), Some(9));
    }
}
