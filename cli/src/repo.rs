//! The user's repository. It is only ever read: our mirror borrows its objects.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use polysect_agent::submodule::{BASE_URL, OWN_URL};
use polysect_store::files;
use polysect_store::git::{Git, GitError, git, setting};
use polysect_store::mirror::Mirror;
use polysect_text::key;

use crate::error::usage;

/// Settings that describe the user's own folder, or that would leave a checkout less than whole.
const NOT_BORROWED: [&str; 14] = [
    "core.bare",
    "core.worktree",
    "core.repositoryformatversion",
    "core.hookspath",
    "core.sparse",
    "core.fsmonitor",
    "core.splitindex",
    "core.untrackedcache",
    "index.sparse",
    "extensions.",
    "include",
    "branch.",
    "submodule.",
    "maintenance.",
];

pub struct Repo {
    /// The work tree, if there is one.
    pub root: Option<PathBuf>,
    git_dir: PathBuf,
    common_dir: PathBuf,
    /// The path or the URL.
    pub location: String,
}

pub fn is_url(text: &str) -> bool {
    text.contains("://")
        || text
            .split_once(':')
            .is_some_and(|(host, _)| !host.is_empty() && !host.contains('/'))
}

/// Tells one user's repository from another's. A URL loses its password.
pub fn origin(location: &str) -> String {
    match location.split_once("://") {
        Some((scheme, rest)) => format!(
            "{scheme}://{}",
            rest.split_once('@')
                .filter(|(user, _)| !user.contains('/'))
                .map_or(rest, |(_, rest)| rest)
        ),
        None if is_url(location) => location.to_owned(),
        None => format!(
            "{}:{location}",
            nix::unistd::gethostname().unwrap_or_default().to_string_lossy()
        ),
    }
}

impl Repo {
    /// The repository at or around a path.
    pub fn find(path: &str) -> Result<Self> {
        let refuse = |why: &str| match path {
            "." => usage(format!(
                "the current folder is not in a git repository that can be used; give --repo ({why})"
            )),
            _ => usage(format!("{path} is not a git repository that can be used: {why}")),
        };
        if !Path::new(path).is_dir() {
            return Err(refuse("there is no such folder"));
        }
        let asked = |args: &[&str]| {
            git(Path::new(path), ["rev-parse", "--path-format=absolute"])
                .args(args)
                .lines()
        };
        let found = match asked(&["--git-dir", "--git-common-dir", "--show-object-format"]) {
            Err(GitError::Refused(why)) => return Err(refuse(&why)),
            found => found?,
        };
        let [git_dir, common_dir, format] = &found[..] else {
            anyhow::bail!("polysect needs git 2.32 or later")
        };
        if !Path::new(git_dir).exists() {
            return Err(refuse("its path is not in UTF-8; rename the folder"));
        }
        if format != "sha1" {
            return Err(refuse(&format!(
                "its objects are named by {format}, and only sha1 is supported"
            )));
        }
        let root = asked(&["--show-toplevel"]).ok().and_then(|mut lines| lines.pop());
        Ok(Self {
            location: root.clone().unwrap_or_else(|| git_dir.clone()),
            root: root.map(PathBuf::from),
            git_dir: git_dir.into(),
            common_dir: common_dir.into(),
        })
    }

    /// A URL is cloned into the state folder. With `update`, an earlier clone is brought up to date.
    pub fn open(location: &str, state_dir: &Path, update: bool) -> Result<Self> {
        if !is_url(location) {
            return Self::find(location);
        }
        let (clones, name) = (state_dir.join("clones"), origin(location));
        let clone = clones.join(key([&name]));
        let failed = |error: GitError| usage(format!("cannot fetch {name}: {error}"));
        if !clone.exists() {
            say!("Cloning {name}");
            files::private_dir(&clones)?;
            let fresh = tempfile::tempdir_in(&clones)?;
            git(fresh.path(), ["clone", "--bare", "--quiet", "--", location, "."])
                .bytes()
                .map_err(failed)?;
            std::fs::rename(fresh.path(), &clone).or_else(|error| if clone.exists() { Ok(()) } else { Err(error) })?;
        } else if update {
            git(
                &clone,
                [
                    "fetch",
                    "--quiet",
                    "--prune",
                    "--force",
                    "--tags",
                    "--",
                    location,
                    "+refs/heads/*:refs/heads/*",
                ],
            )
            .bytes()
            .map_err(failed)?;
        }
        Ok(Self {
            location: location.to_owned(),
            ..Self::find(&clone.to_string_lossy())?
        })
    }

    pub fn git<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Git {
        git(self.root.as_ref().unwrap_or(&self.git_dir), args)
    }

    /// Names its mirror, and its clone if it has one.
    pub fn key(&self) -> String {
        if is_url(&self.location) {
            key([origin(&self.location)])
        } else {
            key([self.common_dir.as_os_str().as_bytes()])
        }
    }

    /// What a clone's folder would be called.
    pub fn name(&self) -> String {
        let path = self
            .location
            .trim_end_matches('/')
            .trim_end_matches(".git")
            .trim_end_matches('/');
        path.rsplit(['/', ':']).next().unwrap_or(path).to_owned()
    }

    /// The whole hash of a commit. `flag` is for the error.
    pub fn commit(&self, flag: &str, revision: &str) -> Result<String> {
        let verify = |name: &str| {
            self.git(["rev-parse", "--verify", "--quiet", "--end-of-options", name])
                .env("GIT_NO_LAZY_FETCH", "1")
                .text()
        };
        // `:/text` would take a suffix for part of its text.
        let object = if revision.starts_with(':') {
            verify(revision).unwrap_or_default()
        } else {
            revision.to_owned()
        };
        verify(&format!("{object}^{{commit}}"))
            .ok()
            .filter(|hash| polysect_store::git::is_hash(hash))
            .ok_or_else(|| {
                let hint = if self.shallow().is_empty() {
                    "check the name, or fetch it"
                } else {
                    "this clone is shallow, so try `git fetch --unshallow --tags`"
                };
                usage(format!(
                    "{flag}: `{revision}` names no commit in {}; {hint}",
                    self.name()
                ))
            })
    }

    /// A range as `git rev-list` takes it, in whole hashes.
    pub fn range(&self, flag: &str, text: &str) -> Result<Vec<String>> {
        let wrong = || {
            usage(format!(
                "{flag}: `{text}` names no commits in {}; write a range such as v1.0..v1.2",
                self.name()
            ))
        };
        let words: Vec<&str> = text.split_whitespace().collect();
        if words.is_empty() || words.iter().any(|word| word.starts_with('-') && *word != "--not") {
            return Err(wrong());
        }
        let mut listed = self
            .git(["rev-parse"])
            .args(words)
            .args(["--"])
            .lines()
            .map_err(|_| wrong())?;
        listed.retain(|word| word != "--");
        let peeled = |word: &String| match word.strip_prefix('^') {
            Some(hash) => self.commit(flag, hash).map(|hash| format!("^{hash}")),
            None => self.commit(flag, word),
        };
        listed.iter().map(peeled).collect::<Result<_>>().map_err(|_| wrong())
    }

    pub fn objects(&self) -> PathBuf {
        self.common_dir.join("objects")
    }

    pub fn shallow(&self) -> Vec<String> {
        std::fs::read_to_string(self.common_dir.join("shallow"))
            .unwrap_or_default()
            .lines()
            .map(str::to_owned)
            .collect()
    }

    /// The settings that apply in the repository, each with whether it would apply elsewhere on this machine too.
    pub fn settings(&self) -> Result<Vec<(String, String, bool)>> {
        let listed = self.git(["config", "--list", "--show-scope", "-z"]).text()?;
        let fields: Vec<&str> = listed.split('\0').collect();
        let conditional = fields.iter().any(|field| field.starts_with("includeif."));
        let entry = |[scope, setting]: &[&str; 2]| {
            let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
            (*scope != "command").then(|| {
                (
                    key.to_owned(),
                    value.to_owned(),
                    *scope == "system" || *scope == "global" && !conditional,
                )
            })
        };
        Ok(fields.as_chunks().0.iter().filter_map(entry).collect())
    }

    /// Makes or updates the mirror that local checkouts are made from.
    pub fn mirror(&self, state_dir: &Path) -> Result<Mirror> {
        files::private_dir(state_dir).with_context(|| {
            format!(
                "cannot make the state folder {}; give another --state-dir",
                state_dir.display()
            )
        })?;
        let mirror = Mirror::open(&state_dir.join("mirrors"), &self.key())?;
        let mut stores = vec![self.objects()];
        for modules in [&self.common_dir, &self.git_dir].map(|folder| folder.join("modules")) {
            let inner = |entry: &walkdir::DirEntry| {
                entry.depth() < 2 || entry.file_name() == "modules" || !entry.path().with_file_name("HEAD").is_file()
            };
            let folders = walkdir::WalkDir::new(modules).into_iter().filter_entry(inner).flatten();
            stores.extend(
                folders
                    .map(|entry| entry.path().join("objects"))
                    .filter(|objects| objects.with_file_name("HEAD").is_file() && objects.is_dir()),
            );
        }
        stores.sort();
        stores.dedup();
        let alternates: Vec<u8> = stores
            .iter()
            .flat_map(|store| [store.as_os_str().as_bytes(), b"\n"].concat())
            .collect();
        files::replace(&mirror.path().join("objects/info/alternates"), &alternates)?;
        mirror.set_shallow(&self.shallow())?;
        for name in ["info/attributes", "info/exclude"] {
            match std::fs::read(self.common_dir.join(name)) {
                Ok(content) => files::replace(&mirror.path().join(name), &content)?,
                Err(_) => files::remove(&mirror.path().join(name))?,
            }
        }
        files::replace(&mirror.user_config(), self.borrowed_settings()?.as_bytes())?;
        Ok(mirror)
    }

    fn borrowed_settings(&self) -> Result<String> {
        let from = |base: &Path, path: &str| {
            if is_url(path) {
                path.to_owned()
            } else {
                base.join(path).to_string_lossy().into_owned()
            }
        };
        let top = self.root.as_ref().unwrap_or(&self.git_dir);
        let (mut text, mut base) = (String::new(), self.location.clone());
        for (key, value, _) in self.settings()?.into_iter().filter(|(_, _, everywhere)| !everywhere) {
            text += &match (key.split_once('.'), key.ends_with(".url")) {
                (Some(("submodule", rest)), true) => setting(&format!("{OWN_URL}.{rest}"), &value),
                (Some(("remote", rest)), true) => {
                    base = if rest == "origin.url" { from(top, &value) } else { base };
                    setting(&key, &from(top, &value))
                }
                (Some(("extensions", "partialclone")), _) => setting(&format!("remote.{value}.promisor"), "true"),
                (Some(("lfs", "storage")), _) => setting(&key, &from(&self.common_dir, &value)),
                _ if NOT_BORROWED.iter().any(|start| key.starts_with(start)) => continue,
                _ => setting(&key, &value),
            };
        }
        Ok(text + &setting(BASE_URL, &base))
    }

    /// Where git-lfs would have put a file's content.
    pub fn lfs_file(&self, sha256: &str) -> PathBuf {
        polysect_store::mirror::lfs_file(&self.common_dir, sha256)
    }
}
