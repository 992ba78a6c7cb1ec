//! Showing a command its slot's copy at the path of the user's checkout, in a namespace of its own.

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::unistd::{getgid, getuid};
use polysect_store::files;

/// Only root may mount, so a second namespace gives the command the user's own ids back.
const SCRIPT: &str = r#"copy=$1 root=$2 view=$3 user=$4 group=$5 marker=$6; shift 6
mount --rbind "$root" "$view" && mount --bind "$copy" "$root" && cd "$root" &&
exec unshare --user --map-user="$user" --map-group="$group" sh -c ': >"$0" && exec "$@"' "$marker" "$@""#;

pub(crate) struct Mount {
    pub copy: PathBuf,
    /// The user's checkout.
    pub root: PathBuf,
    /// For our own files about the copy.
    pub folder: PathBuf,
}

impl Mount {
    /// Where the user's `.git` can be read both inside and outside the namespace. The copy borrows its objects.
    pub fn view(&self) -> PathBuf {
        self.folder.join("user")
    }

    pub fn make_view(&self) -> io::Result<()> {
        files::remove(&self.view())?;
        std::fs::create_dir(self.view())?;
        symlink(self.root.join(".git"), self.view().join(".git"))
    }

    /// The words to put before a command.
    pub fn prepare(&self) -> io::Result<Vec<OsString>> {
        files::remove(&self.marker())?;
        let unshare = [
            "unshare",
            "--user",
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            SCRIPT,
            "sh",
        ];
        let mut words = Vec::from(unshare.map(OsString::from));
        words.extend([self.copy.clone(), self.root.clone(), self.view()].map(OsString::from));
        words.extend([getuid().to_string(), getgid().to_string()].map(OsString::from));
        words.push(self.marker().into());
        Ok(words)
    }

    /// If not, the exit status is that of `unshare` or `mount`, and must not be taken for a verdict.
    pub fn has_started_command(&self) -> bool {
        self.marker().exists()
    }

    fn marker(&self) -> PathBuf {
        self.folder.join("mounted")
    }
}

/// Fails with the reason if this machine cannot mount anything at `root`.
pub fn check_namespaces(root: &Path) -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    let mount = Mount {
        copy: folder.path().to_owned(),
        root: root.to_owned(),
        folder: folder.path().to_owned(),
    };
    mount.make_view()?;
    let words = mount.prepare()?;
    let ended = Command::new(&words[0])
        .args(&words[1..])
        .arg("true")
        .stdin(Stdio::null())
        .output();
    let ended = ended.map_err(|error| io::Error::other(format!("unshare cannot be run: {error}")))?;
    if ended.status.success() {
        return Ok(());
    }
    Err(io::Error::other(
        String::from_utf8_lossy(&ended.stderr).trim().to_owned(),
    ))
}
