//! The user's checkout, or one of its submodules, and the folder that we keep in its git folder.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use polysect_store::files;
use polysect_store::git::{self, Git, GitError};

/// The mode of a submodule in a tree.
pub(super) const GITLINK: &[u8] = b"160000";

#[derive(Clone)]
pub struct UserRepository {
    pub root: PathBuf,
    pub(crate) git_dir: PathBuf,
}

impl UserRepository {
    pub fn open(root: &Path) -> Result<Self, GitError> {
        let git_dir = git::git(root, ["rev-parse", "--absolute-git-dir"]).text()?;
        Ok(Self {
            root: root.to_owned(),
            git_dir: git_dir.into(),
        })
    }

    /// Whether a run has borrowed the checkout, and has not given it back yet.
    pub fn is_borrowed(&self) -> bool {
        self.record().exists()
    }

    /// Held for as long as a run may borrow the checkout. None if another run holds it.
    pub fn try_lock_run(&self) -> io::Result<Option<File>> {
        fs::create_dir_all(self.ours())?;
        files::try_lock(&self.ours().join("run.lock"))
    }

    /// To be locked while a step runs in the checkout, and while it is given back.
    pub(crate) fn step_lock(&self) -> io::Result<File> {
        fs::create_dir_all(self.ours())?;
        files::lock_file(&self.ours().join("step.lock"))
    }

    /// Applied to HEAD, this patch gives the tracked files as they are, `except` those at or below these paths.
    pub fn edits(&self, except: &[String]) -> Result<Vec<u8>, GitError> {
        let inside = except.iter().filter(|path| files::is_plain(Path::new(path)));
        let flags = ["--patch", "--binary", "--full-index", "--ignore-submodules"];
        git::git(&self.root, ["diff-index"])
            .args(flags)
            .args(["HEAD", "--"])
            .args(inside.map(|path| format!(":(exclude,literal){path}")))
            .bytes()
    }

    /// None for a detached HEAD.
    pub(super) fn branch(&self) -> Option<String> {
        self.git(["symbolic-ref", "--quiet", "HEAD"]).text().ok()
    }

    /// The tracked files that differ from HEAD, on disk or in the index.
    pub(crate) fn edited_files(&self) -> Result<Vec<PathBuf>, GitError> {
        let list = |flags: &[&str]| {
            let diff = self.git(["diff", "--name-only", "-z", "--no-renames", "--ignore-submodules"]);
            paths(diff.args(flags))
        };
        let mut edited = [list(&[])?, list(&["--cached"])?].concat();
        edited.sort();
        edited.dedup();
        Ok(edited)
    }

    pub(crate) fn head(&self) -> Result<String, GitError> {
        self.git(["rev-parse", "--verify", "HEAD"]).text()
    }

    /// The folders of the submodules that are checked out, from the root. Their own submodules are not listed.
    pub(crate) fn submodules(&self) -> Result<Vec<PathBuf>, GitError> {
        // Each entry is `MODE HASH STAGE\tPATH`.
        let entries = self.git(["ls-files", "--stage", "-z"]).bytes()?;
        let links = git::fields(&entries).filter(|entry| entry.starts_with(GITLINK));
        let folders = links
            .filter_map(|entry| entry.splitn(2, |&byte| byte == b'\t').nth(1))
            .map(path);
        Ok(folders
            .filter(|folder| self.root.join(folder).join(".git").exists())
            .collect())
    }

    pub(super) fn git<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Git {
        git::git(&self.root, args)
            .unattended()
            .env("GIT_LITERAL_PATHSPECS", "1")
    }

    pub(super) fn ours(&self) -> PathBuf {
        self.git_dir.join("polysect")
    }

    /// Exists only while the checkout is borrowed.
    pub(crate) fn saved(&self) -> PathBuf {
        self.ours().join("saved")
    }

    pub(super) fn record(&self) -> PathBuf {
        self.saved().join("record.json")
    }
}

pub(super) fn path(name: &[u8]) -> PathBuf {
    OsStr::from_bytes(name).into()
}

/// Runs a command that lists paths with `-z`.
pub(super) fn paths(command: Git) -> Result<Vec<PathBuf>, GitError> {
    Ok(git::fields(&command.bytes()?).map(path).collect())
}
