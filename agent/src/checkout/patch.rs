//! Applying a patch with git: exactly if possible, and otherwise as leniently as is safe.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use polysect_store::files;
use polysect_store::git::{Git, GitError, fields, is_hash};

use super::plain_diff::{self, lines};
use super::repository::Repository;
use super::submodule::Link;
use crate::lease::{Overlay, OverlayKind, Settings};

pub struct Patch<'a> {
    text: Vec<u8>,
    /// git's flag for how many folders to strip from each name.
    strip: &'static str,
    repository: &'a Repository,
    paths: Vec<PathBuf>,
}

impl<'a> Patch<'a> {
    pub fn new(text: Vec<u8>, repository: &'a Repository) -> Result<Self, GitError> {
        let git_names = lines(&text).find_map(|line| line.strip_prefix(b"diff --git "));
        let strip = if git_names.is_some_and(lacks_prefixes) {
            "-p0"
        } else {
            "-p1"
        };
        let text = match git_names {
            Some(_) => text,
            None => plain_diff::with_git_names(&text, &repository.folder),
        };
        let mut patch = Self {
            text,
            strip,
            repository,
            paths: Vec::new(),
        };
        patch.paths = patch.list_paths()?;
        Ok(patch)
    }

    /// The files that the patch touches, relative to the repository.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    fn list_paths(&self) -> Result<Vec<PathBuf>, GitError> {
        let forward = self.git_apply(&["--numstat", "-z"]).bytes()?;
        // Only the reverse lists the old path of a renamed file.
        let reverse = self.git_apply(&["--numstat", "-z", "--reverse"]).bytes()?;
        // Each entry is `ADDED\tREMOVED\tPATH`.
        let mut paths: Vec<PathBuf> = fields(&forward)
            .chain(fields(&reverse))
            .filter_map(|entry| entry.splitn(3, |&byte| byte == b'\t').last())
            .map(|name| PathBuf::from(OsStr::from_bytes(name)))
            .filter(|path| files::is_plain(path))
            .collect();
        paths.sort();
        paths.dedup();
        Ok(paths)
    }

    /// A pick whose patch does not apply is cherry-picked.
    pub fn apply_as(&self, overlay: &Overlay, settings: &Settings) -> Result<(), GitError> {
        match (
            self.apply(overlay.kind == OverlayKind::Pick),
            settings.picks.get(&overlay.content),
        ) {
            (Err(GitError::Refused(_)), Some(commit)) if self.repository.cherry_pick(commit)? => Ok(()),
            (applied, _) => applied,
        }
    }

    /// A commit that has the change already is left as it is. With `may_be_present`, that is checked first for a patch
    /// that only adds lines, since git could apply such a patch a second time.
    fn apply(&self, may_be_present: bool) -> Result<(), GitError> {
        if may_be_present && !self.removes_lines() && self.is_present()? {
            return Ok(());
        }
        match self.git_apply(&[]).bytes() {
            Ok(_) => Ok(()),
            Err(GitError::Refused(_)) if self.apply_leniently()? => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Tries the safest way first. Returns whether the change is now in the files.
    fn apply_leniently(&self) -> Result<bool, GitError> {
        Ok(self.git_apply(&["--ignore-whitespace"]).succeeds()?
            || self.is_present()?
            || self.apply_three_way()?
            || self.git_apply(&["--ignore-whitespace", "-C1"]).succeeds()?
            || (self.lacks_context() && self.git_apply(&["--unidiff-zero"]).succeeds()?))
    }

    /// Tries on a copy of the index first, since a conflict would leave markers in the files.
    fn apply_three_way(&self) -> Result<bool, GitError> {
        let update_index = self.repository.git(["update-index", "--add", "--remove", "--"]);
        update_index.args(&self.paths).succeeds()?;
        let folder = tempfile::tempdir_in(self.repository.git_dir())?;
        let trial_index = folder.path().join("index");
        std::fs::copy(self.repository.index(), &trial_index)?;
        let trial = self
            .git_apply(&["--3way", "--cached"])
            .env("GIT_INDEX_FILE", &trial_index);
        Ok(trial.succeeds()? && self.git_apply(&["--3way"]).succeeds()?)
    }

    fn git_apply(&self, flags: &[&str]) -> Git {
        self.repository
            .git(["apply", "--whitespace=nowarn", self.strip])
            .args(flags)
            .input(self.text.clone())
    }

    fn is_present(&self) -> Result<bool, GitError> {
        self.git_apply(&["--reverse", "--check", "--ignore-whitespace"])
            .succeeds()
    }

    fn removes_lines(&self) -> bool {
        lines(&self.text).any(|line| line.starts_with(b"-") && !line.starts_with(b"--"))
    }

    fn lacks_context(&self) -> bool {
        let mut hunk_lines = lines(&self.text).skip_while(|line| !line.starts_with(b"@@"));
        !hunk_lines.any(|line| line.starts_with(b" "))
    }

    /// The submodules that the patch moves to another commit. `git apply` does not check those out.
    pub fn submodule_moves(&self) -> Vec<Link> {
        let mut moves = Vec::new();
        let mut path = PathBuf::new();
        for line in lines(&self.text).map(<[u8]>::trim_ascii_end) {
            if let Some(name) = line.strip_prefix(b"+++ b/") {
                path = OsStr::from_bytes(name).into();
            } else if let Some(commit) = line.strip_prefix(b"+Subproject commit ").map(String::from_utf8_lossy)
                && is_hash(&commit)
                && files::is_below(&self.repository.folder, &path)
            {
                moves.push(Link {
                    path: path.clone(),
                    commit: commit.into_owned(),
                    ..Link::default()
                });
            }
        }
        moves
    }
}

/// Whether the two names after `diff --git` are equal, as with `--no-prefix`. They may hold spaces.
fn lacks_prefixes(names: &[u8]) -> bool {
    let names = names.trim_ascii();
    let old = &names[..names.len() / 2];
    let new = &names[names.len().div_ceil(2)..];
    old == new
}
