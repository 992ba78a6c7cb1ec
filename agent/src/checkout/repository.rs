//! Running git in one repository of a checkout: the root, or a submodule.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use polysect_store::files;
use polysect_store::git::{self, Git, GitError};

use super::git_dir::GitDir;
use crate::stop::Stop;

pub struct Repository {
    pub folder: PathBuf,
    git_dir: PathBuf,
    /// Our own copy of the index. It lies outside the tree, since a script may change the one in `.git`.
    saved_index: PathBuf,
}

impl Repository {
    pub fn new(folder: PathBuf, saved_index: PathBuf) -> Self {
        Self {
            git_dir: folder.join(".git"),
            folder,
            saved_index,
        }
    }

    /// For patching only: the user's `.git` is never written anew.
    pub fn of_user(folder: PathBuf, git_dir: PathBuf) -> Self {
        Self {
            folder,
            git_dir,
            saved_index: PathBuf::new(),
        }
    }

    pub fn git<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Git {
        git::git(&self.folder, args)
            .unattended()
            .env("GIT_DIR", self.git_dir())
            .env("GIT_WORK_TREE", &self.folder)
    }

    pub fn git_dir(&self) -> PathBuf {
        self.git_dir.clone()
    }

    pub fn index(&self) -> PathBuf {
        self.git_dir().join("index")
    }

    /// Writes the `.git` folder, and resets the tracked files to its head. Untracked files stay.
    pub fn check_out(&self, git_dir: &GitDir) -> Result<(), Stop> {
        git_dir.write(&self.git_dir())?;
        let reset = || self.git(["read-tree", "--reset", "-u", git_dir.head]);
        let index = self.index();
        if inode(&index) != inode(&self.saved_index) {
            // A script replaced the index. Reset with that one first, to remove the files that it checked out or added.
            reset().succeeds()?;
            files::remove(&index)?;
            if self.saved_index.exists() {
                fs::rename(&self.saved_index, &index)?;
            }
        }
        reset().bytes()?;
        Ok(())
    }

    /// Writes the `.git` folder for files that are there already, and leaves them as they are.
    pub fn adopt(&self, git_dir: &GitDir) -> Result<(), Stop> {
        git_dir.write(&self.git_dir)?;
        self.git(["read-tree", git_dir.head]).bytes()?;
        self.git(["update-index", "-q", "--refresh"]).succeeds()?;
        Ok(self.save_index()?)
    }

    pub fn stage_submodule(&self, path: &Path, commit: &str) -> Result<(), GitError> {
        let stage = self.git(["update-index", "--cacheinfo", "160000", commit]);
        stage.args([path]).bytes().map(drop)
    }

    pub fn is_tracked(&self, path: &Path) -> Result<bool, GitError> {
        let listed = self
            .git(["--literal-pathspecs", "ls-files", "--"])
            .args([path])
            .bytes()?;
        Ok(!listed.is_empty())
    }

    pub fn save_index(&self) -> io::Result<()> {
        self.remove_saved_index()?;
        // A hard link keeps the index's date, which git uses to spot files that may have changed unnoticed.
        if fs::hard_link(self.index(), &self.saved_index).is_err() {
            fs::copy(self.index(), &self.saved_index)?;
        }
        Ok(())
    }

    pub fn remove_saved_index(&self) -> io::Result<()> {
        files::remove(&self.saved_index)
    }

    /// Merges `commit` into the files, without committing. Returns whether it merged cleanly.
    pub fn merge(&self, commit: &str) -> Result<bool, GitError> {
        let identity = ["-c", "user.name=polysect", "-c", "user.email=polysect@localhost"];
        let mut merge = self.git(identity).args(["merge"]);
        let related = self.git(["merge-base", "HEAD", commit]).succeeds()?;
        if !related {
            // Unrelated projects nearly always conflict over a README or a Makefile. The checked-out side then wins.
            merge = merge.args(["--allow-unrelated-histories", "-Xours"]);
        }
        let merged = merge
            .args(["--no-commit", "--no-ff", "--no-verify-signatures", commit])
            .succeeds()?;
        if merged {
            self.git(["merge", "--quit"]).bytes()?;
        }
        Ok(merged)
    }

    /// Applies a commit's change by a three-way merge, which follows renames. Returns whether it merged cleanly.
    pub fn cherry_pick(&self, commit: &str) -> Result<bool, GitError> {
        // git merges into the index, so that must have the earlier patches.
        self.git(["add", "--update"]).bytes()?;
        let ours = self.git(["write-tree"]).text()?;
        let pick = self.git(["-c", "rerere.enabled=false", "cherry-pick", "--no-commit"]);
        let merged = pick.args(["--mainline", "1", commit]).succeeds()?;
        if !merged {
            self.git(["read-tree", "--reset", "-u", &ours]).bytes()?;
        }
        // It would be offered as the message of the user's next commit.
        files::remove(&self.git_dir.join("MERGE_MSG"))?;
        Ok(merged)
    }

    /// Whether `counts` is true for the absolute path of any untracked file.
    pub fn has_untracked(&self, counts: impl Fn(&Path) -> bool) -> Result<bool, GitError> {
        let untracked = self.git(["ls-files", "--others", "-z"]).bytes()?;
        Ok(git::fields(&untracked).any(|path| counts(&self.folder.join(OsStr::from_bytes(path)))))
    }
}

fn inode(path: &Path) -> Option<u64> {
    fs::symlink_metadata(path).ok().map(|meta| meta.ino())
}
