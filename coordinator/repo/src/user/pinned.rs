//! `--pin`: fetching a pinned repository into the mirror, and finding the words of a file that name its commits.

use std::collections::{BTreeMap, BTreeSet};

use polysect_store::git::{GitError, is_hash};
use polysect_store::mirror::{Mirror, refs_of_submodule};
use polysect_store::pin;

/// A commit that no branch has can only be fetched by its hash, at one request each.
const MOST_FETCHED_BY_HASH: usize = 8;
const SHORTEST_HASH: usize = 7;

pub struct Pinned<'a> {
    mirror: &'a Mirror,
    url: &'a str,
    /// Whether the user typed the URL. If not, git trusts it no more than a submodule's.
    is_users_own: bool,
    /// Stands for `refs/` in the mirror.
    prefix: String,
}

impl<'a> Pinned<'a> {
    pub fn new(mirror: &'a Mirror, url: &'a str, is_users_own: bool) -> Self {
        Self {
            mirror,
            url,
            is_users_own,
            prefix: refs_of_submodule(&format!("pin {}", super::location::origin(url))),
        }
    }

    pub fn fetch(&self) -> Result<(), GitError> {
        let refspecs = ["heads", "tags"].map(|kind| format!("+refs/{kind}/*:{}{kind}/*", self.prefix));
        self.fetch_these(&refspecs)
    }

    fn fetch_these(&self, refspecs: &[String]) -> Result<(), GitError> {
        let _lock = self.mirror.lock()?;
        let flags = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--"];
        let fetch = self.mirror.git(flags).args([self.url]).args(refspecs);
        let trust = if self.is_users_own { "1" } else { "0" };
        fetch.env("GIT_PROTOCOL_FROM_USER", trust).bytes().map(drop)
    }

    /// Whether an earlier fetch has brought any commits.
    pub fn is_known(&self) -> bool {
        let any = self.mirror.git(["for-each-ref", "--count=1", &self.prefix]).text();
        any.is_ok_and(|line| !line.is_empty())
    }

    /// The commit of each word that comes or goes in `file`. `range` is as `git rev-list` takes it.
    pub fn revisions(&self, file: &str, range: &[String]) -> Result<BTreeMap<String, String>, GitError> {
        let commits = self.mirror.git(["rev-list"]).args(range).bytes()?;
        let compare = [
            "--literal-pathspecs",
            "diff-tree",
            "--stdin",
            "-p",
            "-m",
            "-U0",
            "--",
            file,
        ];
        let changes = self.mirror.git(compare).input(commits).bytes()?;
        let changed = (changes.split(|&byte| byte == b'\n')).filter(|line| matches!(line.first(), Some(b'+' | b'-')));
        let words: BTreeSet<&str> = changed.flat_map(pin::words).map(|(_, word)| word).collect();

        let revisions = self.resolve(&words)?;
        let missing = (words.iter()).filter(|word| is_hash(word) && !revisions.contains_key(**word));
        let fetch = |hash: &&&str| {
            self.fetch_these(&[format!("+{hash}:{}pinned/{hash}", self.prefix)])
                .is_ok()
        };
        // In a file with many pins, the other hashes belong to other repositories.
        let is_worth_trying = revisions.len() < 2 || missing.clone().count() <= MOST_FETCHED_BY_HASH;
        let forty_digits = missing.filter(|hash| (hash.len() == 64) == self.mirror.is_sha256());
        if is_worth_trying && forty_digits.take(MOST_FETCHED_BY_HASH).filter(fetch).count() > 0 {
            return self.resolve(&words);
        }
        Ok(revisions)
    }

    fn resolve(&self, words: &BTreeSet<&str>) -> Result<BTreeMap<String, String>, GitError> {
        let history = self.mirror.git(["rev-list", &format!("--glob={}*", self.prefix)]);
        let history = BTreeSet::from_iter(history.lines()?);
        let format = "--format=%(if)%(*objectname)%(then)%(*objectname)%(else)%(objectname)%(end) %(refname)";
        let tags = self
            .mirror
            .git(["for-each-ref", format, &format!("{}tags", self.prefix)])
            .lines()?;
        let tags = tags.iter().filter_map(|line| {
            let (commit, name) = line.split_once(' ')?;
            Some((name.rsplit('/').next()?, history.get(commit)?))
        });
        let tags: BTreeMap<&str, &String> = tags.collect();

        let commit = |word: &str| {
            let next = history.range(word.to_owned()..).next();
            let by_hash = next.filter(|hash| word.len() >= SHORTEST_HASH && hash.starts_with(word));
            let by_version = || tags.get(&*format!("v{word}")).filter(|_| word.contains('.'));
            by_hash.or(tags.get(word).or_else(by_version).copied())
        };
        let named = words
            .iter()
            .filter_map(|&word| Some((word.to_owned(), commit(word)?.clone())));
        Ok(named.collect())
    }
}
