//! Finding or cloning the repository, and resolving the revisions that the user types.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use polysect_store::files;
use polysect_store::git::{Git, GitError, git, is_hash};
use polysect_store::mirror::SHA256_SUFFIX;
use polysect_text::key;

use super::error::Result;
use super::error::UserRepoError::{Invalid, OldGit};
use super::location::{is_url, origin};

pub struct Repo {
    /// The work tree, if there is one.
    pub root: Option<PathBuf>,
    /// The path or the URL.
    pub location: String,
    pub(super) git_dir: PathBuf,
    /// The git folder that all its work trees share.
    pub(super) common_dir: PathBuf,
    pub(super) versions: Vec<(String, String)>,
    pub(super) is_sha256: bool,
}

impl Repo {
    /// The repository at or around a path.
    pub fn find(path: &str) -> Result<Self> {
        let refuse = |why: &str| {
            Invalid(match path {
                "." => format!("the current folder is not in a git repository that can be used; give --repo ({why})"),
                _ => format!("{path} is not a git repository that can be used: {why}"),
            })
        };
        if !Path::new(path).is_dir() {
            return Err(refuse("there is no such folder"));
        }

        let rev_parse = |flags: &[&str]| {
            let command = git(Path::new(path), ["rev-parse", "--path-format=absolute"]);
            command.args(flags).lines()
        };
        let found = match rev_parse(&["--git-dir", "--git-common-dir", "--show-object-format"]) {
            Err(GitError::Refused(why)) => return Err(refuse(&why)),
            found => found?,
        };
        let [git_dir, common_dir, format] = &found[..] else {
            return Err(OldGit);
        };
        if !Path::new(git_dir).exists() {
            return Err(refuse("its path is not in UTF-8; rename the folder"));
        }

        let root = rev_parse(&["--show-toplevel"]).ok().and_then(|mut lines| lines.pop());
        Ok(Self {
            location: root.as_ref().unwrap_or(git_dir).clone(),
            root: root.map(PathBuf::from),
            git_dir: git_dir.into(),
            common_dir: common_dir.into(),
            versions: Vec::new(),
            is_sha256: format == "sha256",
        })
    }

    /// Like `find`, but a URL is cloned into the state folder. With `update`, an earlier clone fetches what is new.
    ///
    /// A clone may take long, so `before_cloning` is called first, with the URL less its password.
    pub fn open(location: &str, state_dir: &Path, update: bool, before_cloning: impl FnOnce(&str)) -> Result<Self> {
        if !is_url(location) {
            return Self::find(location);
        }
        let name = origin(location);
        let clones = state_dir.join("clones");
        let clone = clones.join(key([&name]));
        let cannot_fetch = |error: GitError| Invalid(format!("cannot fetch {name}: {error}"));

        if !clone.exists() {
            before_cloning(&name);
            files::private_dir(&clones)?;
            let fresh = tempfile::tempdir_in(&clones)?;
            git(fresh.path(), ["clone", "--bare", "--quiet", "--", location, "."])
                .bytes()
                .map_err(cannot_fetch)?;
            // Another process may have cloned it at the same time.
            if let Err(error) = fs::rename(fresh.path(), &clone)
                && !clone.exists()
            {
                return Err(error.into());
            }
        } else if update {
            git(&clone, ["fetch", "--quiet", "--prune", "--force", "--tags"])
                .args(["--", location, "+refs/heads/*:refs/heads/*"])
                .bytes()
                .map_err(cannot_fetch)?;
        }
        Ok(Self {
            location: location.to_owned(),
            ..Self::find(&clone.to_string_lossy())?
        })
    }

    /// The work tree, or the git folder of a bare repository.
    pub(super) fn top(&self) -> &Path {
        self.root.as_ref().unwrap_or(&self.git_dir)
    }

    pub(super) fn git<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Git {
        git(self.top(), args)
    }

    /// The name of its mirror, and of its clone if it has one.
    pub fn key(&self) -> String {
        let digest = if is_url(&self.location) || !self.versions.is_empty() {
            key([origin(&self.location)])
        } else {
            key([self.common_dir.as_os_str().as_bytes()])
        };
        digest + self.key_suffix()
    }

    /// What the key of a mirror of it must end with.
    pub fn key_suffix(&self) -> &'static str {
        if self.is_sha256 { SHA256_SUFFIX } else { "" }
    }

    /// What `git clone` would call its folder.
    pub fn name(&self) -> String {
        let path = self.location.trim_end_matches('/');
        let path = path.trim_end_matches(".git").trim_end_matches('/');
        path.rsplit(['/', ':']).next().unwrap_or(path).to_owned()
    }

    pub fn objects(&self) -> PathBuf {
        self.common_dir.join("objects")
    }

    /// The commits at which a shallow clone's history ends.
    pub fn shallow(&self) -> Vec<String> {
        let listing = fs::read_to_string(self.common_dir.join("shallow")).unwrap_or_default();
        listing.lines().map(str::to_owned).collect()
    }

    /// The whole hash of a commit. An error starts with `flag`.
    pub fn commit(&self, flag: &str, revision: &str) -> Result<String> {
        self.resolve(revision).ok_or_else(|| {
            if !self.versions.is_empty() {
                return Invalid(format!("{flag}: `{revision}` is not a line of {}", self.name()));
            }
            let hint = if self.shallow().is_empty() {
                "check the name, or fetch it"
            } else {
                "this clone is shallow, so try `git fetch --unshallow --tags`"
            };
            let name = self.name();
            Invalid(format!("{flag}: `{revision}` names no commit in {name}; {hint}"))
        })
    }

    /// The whole hash of each revision that names a commit.
    pub fn commits(&self, revisions: &[&str]) -> Result<Vec<Option<String>>> {
        let questions = revisions.iter().map(|revision| format!("{revision}^{{commit}}"));
        let check = self
            .git(["cat-file", "--batch-check=%(objectname)"])
            .env("GIT_NO_LAZY_FETCH", "1");
        let answers = check.lines_in(questions).lines()?.into_iter();
        Ok(answers.map(|answer| is_hash(&answer).then_some(answer)).collect())
    }

    /// A range as `git rev-list` takes it, in whole hashes. An error starts with `flag`.
    pub fn range(&self, flag: &str, text: &str) -> Result<Vec<String>> {
        self.resolve_range(text).ok_or_else(|| {
            let name = self.name();
            Invalid(format!(
                "{flag}: `{text}` names no commits in {name}; write a range such as v1.0..v1.2"
            ))
        })
    }

    pub fn subject(&self, commit: &str) -> Result<String> {
        let log = self.git(["log", "-1", "--no-show-signature", "--format=%s", commit]);
        Ok(log.text()?)
    }

    pub(super) fn resolve(&self, revision: &str) -> Option<String> {
        if let Some(hash) = self.hash_of_version(revision) {
            return Some(hash);
        }
        let verify = |name: &str| {
            self.git(["rev-parse", "--verify", "--quiet", "--end-of-options", name])
                .env("GIT_NO_LAZY_FETCH", "1")
                .text()
                .ok()
        };
        // In the form `:/text`, git would read `^{commit}` as part of the text.
        let object = if revision.starts_with(':') {
            verify(revision).unwrap_or_default()
        } else {
            revision.to_owned()
        };
        verify(&format!("{object}^{{commit}}")).filter(|hash| is_hash(hash))
    }

    fn resolve_range(&self, text: &str) -> Option<Vec<String>> {
        if let Some(range) = self.range_of_versions(text) {
            return Some(range);
        }
        let words: Vec<&str> = text.split_whitespace().collect();
        let is_flag = |word: &&str| word.starts_with('-') && *word != "--not";
        if words.is_empty() || words.iter().any(is_flag) {
            return None;
        }
        let objects = self.git(["rev-parse"]).args(words).args(["--"]).lines().ok()?;
        let to_commit = |object: &String| match object.strip_prefix('^') {
            Some(excluded) => Some(format!("^{}", self.resolve(excluded)?)),
            None => self.resolve(object),
        };
        objects.iter().filter(|word| *word != "--").map(to_commit).collect()
    }
}
