//! The refs that steps see: the repository's own, and the tags of its submodules.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use polysect_store::git::Git;
use polysect_store::mirror::{Mirror, SUBMODULE_REFS, refs_of_submodule};
use regex::Regex;

use super::error::Result;
use super::repo::Repo;
use super::submodules;

const BRANCHES_AND_TAGS: [&str; 3] = ["refs/heads/", "refs/remotes/", "refs/tags/"];
/// A mirror of a review server may have a million other refs, which would slow every step.
const MOST_OTHER_REFS: usize = 10_000;
const MOST_STASHES: &str = "--max-count=100";
pub const STASH_LOG: &str = "logs/refs/stash";

pub struct Listing {
    /// A line for each ref: its hash and its full name.
    pub text: String,
    /// What that form cannot hold, by its path in `.git`: symbolic refs, and the list of stashes.
    pub files: BTreeMap<String, String>,
    pub has_replace_refs: bool,
}

pub fn list(repo: &Repo) -> Result<Listing> {
    let refs = all(repo)?;
    let symbolic = refs.iter().filter(|each| !each.target.is_empty());
    let mut files = BTreeMap::from_iter(symbolic.map(|each| (each.name.clone(), format!("ref: {}\n", each.target))));
    let entry = |(commit, subject): &(String, String)| {
        format!("{commit} {commit} polysect <polysect@localhost> 1 +0000\t{subject}\n")
    };
    let stashes = stashes(repo);
    if !stashes.is_empty() {
        files.insert(STASH_LOG.to_owned(), stashes.iter().rev().map(entry).collect());
    }
    let replacing = repo.git(["for-each-ref", "--count=1", "refs/replace"]).bytes()?;
    Ok(Listing {
        text: refs.iter().map(Ref::line).collect(),
        files,
        has_replace_refs: !replacing.is_empty(),
    })
}

/// The commits of the stashes that the scripts read, and of all newer ones, which keep the numbers right.
pub fn stashes_used(repo: &Repo, scripts: &str) -> Vec<String> {
    static USE: LazyLock<Regex> = LazyLock::new(|| {
        let by_command = r"\bstash +(?:apply|pop|show)\b(?: +-\S+)*(?: +([0-9]+)\s)?";
        Regex::new(&format!(r"{by_command}|\bstash@\{{([0-9]+)|refs/stash")).expect("a valid pattern")
    });
    let numbers = USE.captures_iter(scripts).map(|found| {
        let number = found.get(1).or(found.get(2));
        number
            .and_then(|number| number.as_str().parse::<u8>().ok())
            .unwrap_or(0)
    });
    let count = numbers.max().map_or(0, |oldest| usize::from(oldest) + 1);
    stashes(repo)
        .into_iter()
        .take(count)
        .map(|(commit, _)| commit)
        .collect()
}

/// The commit and the subject of each stash, newest first.
fn stashes(repo: &Repo) -> Vec<(String, String)> {
    let log = repo.git(["log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs"]);
    let lines = log.args([MOST_STASHES, "refs/stash", "--"]).lines().unwrap_or_default();
    let split = lines.iter().filter_map(|line| line.split_once(' '));
    split.map(|(hash, subject)| (hash.into(), subject.into())).collect()
}

pub(super) struct Ref {
    /// Such as `refs/tags/v1`.
    pub name: String,
    pub object: String,
    /// The same, or what an annotated tag names.
    pub peeled: String,
    /// For a symbolic ref: the ref that it stands for.
    target: String,
}

impl Ref {
    /// The name as people type it, such as `v1` or `origin/main`. Only branches and tags have a short one.
    pub fn short_name(&self) -> &str {
        let short = BRANCHES_AND_TAGS
            .iter()
            .find_map(|prefix| self.name.strip_prefix(prefix));
        short.unwrap_or(&self.name)
    }

    pub fn line(&self) -> String {
        format!("{} {}\n", self.object, self.name)
    }

    fn is_among(&self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.name.starts_with(prefix))
    }
}

pub(super) fn all(repo: &Repo) -> Result<Vec<Ref>> {
    let mut refs = read(repo.git(["for-each-ref"]))?;
    refs.retain(|each| !each.is_among(&["refs/replace/", "refs/bisect/", SUBMODULE_REFS]));
    if refs.iter().filter(|each| !each.is_among(&BRANCHES_AND_TAGS)).count() > MOST_OTHER_REFS {
        refs.retain(|each| each.is_among(&BRANCHES_AND_TAGS) || each.name == "refs/stash");
    }
    for module in submodules::modules(repo) {
        let tags = read(module.git(["for-each-ref", "refs/tags"])).unwrap_or_default();
        refs.extend(tags.into_iter().map(|tag| Ref {
            name: tag.name.replacen("refs/", &refs_of_submodule(&module.name), 1),
            target: String::new(),
            ..tag
        }));
    }
    Ok(refs)
}

/// The refs of the submodules that the mirror has fetched itself.
pub(super) fn fetched(mirror: &Mirror) -> Result<Vec<Ref>> {
    read(mirror.git(["for-each-ref", SUBMODULE_REFS]))
}

fn read(for_each_ref: Git) -> Result<Vec<Ref>> {
    let format = "--format=%(objectname) %(*objectname) %(symref) %(refname)";
    let parse = |line: &String| {
        let [object, peeled, target, name] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Ref {
            name: name.to_owned(),
            object: object.to_owned(),
            peeled: if peeled.is_empty() { object } else { peeled }.to_owned(),
            target: target.to_owned(),
        })
    };
    Ok(for_each_ref.args([format]).lines()?.iter().filter_map(parse).collect())
}
