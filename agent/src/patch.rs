//! Applying a patch with git: exactly if it can be, and otherwise as leniently as is safe.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use polysect_store::files;
use polysect_store::git::{Git, GitError, fields, is_hash};

pub(crate) struct Patch<'a, G> {
    text: Vec<u8>,
    strip: &'static str,
    root: &'a Path,
    git: G,
    /// The files that it touches, relative to the root.
    pub paths: Vec<PathBuf>,
}

impl<'a, G: Fn(&[&str]) -> Git> Patch<'a, G> {
    /// `git` runs git at `root`.
    pub fn new(text: Vec<u8>, root: &'a Path, git: G) -> Result<Self, GitError> {
        let header = lines(&text).find_map(|line| line.strip_prefix(b"diff --git "));
        let unprefixed = header
            .map(<[u8]>::trim_ascii)
            .is_some_and(|names| names[..names.len() / 2] == names[names.len().div_ceil(2)..]);
        let text = if header.is_some() {
            text
        } else {
            rename_files(&text, root)
        };
        let mut patch = Self {
            text,
            strip: if unprefixed { "-p0" } else { "-p1" },
            root,
            git,
            paths: Vec::new(),
        };
        // Only the reverse names the old path of a renamed file.
        for direction in [&["--numstat", "-z"][..], &["--numstat", "-z", "--reverse"]] {
            let listed = patch.command(direction).bytes()?;
            let names = fields(&listed).filter_map(|field| field.splitn(3, |&byte| byte == b'\t').last());
            patch.paths.extend(
                names
                    .map(|name| PathBuf::from(OsStr::from_bytes(name)))
                    .filter(|path| files::is_plain(path)),
            );
        }
        patch.paths.sort();
        patch.paths.dedup();
        Ok(patch)
    }

    fn command(&self, flags: &[&str]) -> Git {
        (self.git)(&["apply", "--whitespace=nowarn", self.strip])
            .args(flags)
            .input(self.text.clone())
    }

    /// A commit that holds the change already is left as it is. With `backported`, that is expected, and a patch
    /// that only adds lines is not applied a second time.
    pub fn apply(&self, backported: bool) -> Result<(), GitError> {
        let present = || {
            self.command(&["--reverse", "--check", "--ignore-whitespace"])
                .succeeds()
        };
        let removes = lines(&self.text).any(|line| line.starts_with(b"-") && !line.starts_with(b"--"));
        if backported && !removes && present()? {
            return Ok(());
        }
        let complaint = match self.command(&[]).bytes() {
            Err(GitError::Refused(complaint)) => complaint,
            done => return done.map(drop),
        };
        let applied = self.command(&["--ignore-whitespace"]).succeeds()?
            || present()?
            || self.three_way()?
            || self.command(&["--ignore-whitespace", "-C1"]).succeeds()?
            || self.lacks_context() && self.command(&["--unidiff-zero"]).succeeds()?;
        if applied {
            Ok(())
        } else {
            Err(GitError::Refused(complaint))
        }
    }

    /// Tried on the index first, since a conflict would leave markers in the files.
    fn three_way(&self) -> Result<bool, GitError> {
        let (index, trial) = (self.root.join(".git/index"), self.root.join(".git/trial-index"));
        (self.git)(&["update-index", "--add", "--remove", "--"])
            .args(&self.paths)
            .succeeds()?;
        std::fs::copy(index, &trial)?;
        let merges = self
            .command(&["--3way", "--cached"])
            .env("GIT_INDEX_FILE", &trial)
            .succeeds()?;
        Ok(merges && self.command(&["--3way"]).succeeds()?)
    }

    fn lacks_context(&self) -> bool {
        !lines(&self.text)
            .skip_while(|line| !line.starts_with(b"@@"))
            .any(|line| line.starts_with(b" "))
    }

    /// The submodules that it moves to another commit, which `git apply` leaves alone.
    pub fn submodule_moves(&self) -> Vec<(PathBuf, String)> {
        let (mut moves, mut path) = (Vec::new(), PathBuf::new());
        for line in lines(&self.text).map(<[u8]>::trim_ascii_end) {
            if let Some(name) = line.strip_prefix(b"+++ b/") {
                path = OsStr::from_bytes(name).into();
            } else if let Some(commit) = line.strip_prefix(b"+Subproject commit ").map(String::from_utf8_lossy)
                && is_hash(&commit)
                && files::is_below(self.root, &path)
            {
                moves.push((path.clone(), commit.into_owned()));
            }
        }
        moves
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

/// `diff -u` names its files wherever they lay: `old/x`, `x.orig`, `/tmp/copy/x`. Names them as git would, by
/// the longest end of either name that is a file here.
fn rename_files(text: &[u8], root: &Path) -> Vec<u8> {
    let mut all: Vec<Vec<u8>> = lines(text).map(<[u8]>::to_vec).collect();
    // How many folders the other files' names had in front tells how to name a new file.
    let mut stripped = None;
    let mut headers = Vec::new();
    for at in 0..all.len().saturating_sub(2) {
        let (Some(old), Some(new)) = (all[at].strip_prefix(b"--- "), all[at + 1].strip_prefix(b"+++ ")) else {
            continue;
        };
        if !all[at + 2].starts_with(b"@@ -") {
            continue;
        }
        let names = [new, old].map(|header| {
            let name = header
                .split(|&byte| byte == b'\t')
                .next()
                .unwrap_or(header)
                .trim_ascii();
            let name = String::from_utf8_lossy(name).trim_matches('"').replace('\\', "/");
            let parts = name
                .split('/')
                .filter(|part| !matches!(*part, "" | "."))
                .map(str::to_owned);
            if name == "/dev/null" {
                Vec::new()
            } else {
                parts.collect::<Vec<_>>()
            }
        });
        let ends = names
            .iter()
            .flat_map(|parts| (0..parts.len()).map(|skip| (skip, parts[skip..].join("/"))));
        let here = ends.filter(|(_, name)| files::is_plain(Path::new(name)) && root.join(name).is_file());
        let hunk = String::from_utf8_lossy(&all[at + 2]).into_owned();
        let creates = hunk.starts_with("@@ -0,0 ");
        let found = here
            .max_by_key(|(_, name)| name.matches('/').count())
            .filter(|_| !creates);
        stripped = found.as_ref().map(|(skip, _)| *skip).or(stripped);
        headers.push((at, found.map(|(_, name)| name), names, creates, hunk.contains(" +0,0 ")));
    }
    for (at, found, [new, old], creates, deletes) in headers {
        let usual = usize::from(new.len() > 1 && (new[0] == "b" || !old.is_empty() && old[0] != new[0]));
        let parts = if new.is_empty() { &old } else { &new };
        let name =
            found.unwrap_or_else(|| parts[stripped.unwrap_or(usual).min(parts.len().saturating_sub(1))..].join("/"));
        let side = |absent: bool, prefix: &str| {
            if absent {
                "/dev/null".to_owned()
            } else {
                format!("{prefix}/{name}\t")
            }
        };
        all[at] = format!("--- {}\n", side(creates, "a")).into_bytes();
        all[at + 1] = format!("+++ {}\n", side(deletes, "b")).into_bytes();
    }
    all.concat()
}
